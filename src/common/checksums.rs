//! The three CRCs: of an archive's bytes, of a zip file's, and of a base's values.

#[cfg(not(target_family = "wasm"))]
pub(crate) use crc_fast::{crc32_iscsi, crc32_iso_hdlc, crc64_nvme};
#[cfg(target_family = "wasm")]
pub(crate) use tables::{crc32_iscsi, crc32_iso_hdlc, crc64_nvme};

/// Without a carry-less multiply, `crc_fast` brings 600 kB of tables. These are made on first use.
#[cfg(target_family = "wasm")]
mod tables {
    use std::hint::black_box;
    use std::sync::LazyLock;

    use crc::{Crc, Table};

    macro_rules! checksum {
        ($name:ident, $word:ty, $algorithm:ident) => {
            pub(crate) fn $name(bytes: &[u8]) -> $word {
                static CRC: LazyLock<Box<Crc<$word, Table<16>>>> = LazyLock::new(|| {
                    Box::new(Crc::<$word, Table<16>>::new(black_box(&crc::$algorithm)))
                });
                CRC.checksum(bytes)
            }
        };
    }

    checksum!(crc32_iscsi, u32, CRC_32_ISCSI);
    checksum!(crc32_iso_hdlc, u32, CRC_32_ISO_HDLC);
    checksum!(crc64_nvme, u64, CRC_64_NVME);
}

//! Where each of ggml's blocks has its scales and codes. `ggml-common.h` defines them.

use super::codes::{Codes, bits};

/// Its scales, fields and codes cover each of its bytes once.
pub(in crate::codec::lossless) struct Type {
    /// The number that ggml gives it.
    pub(super) code: u8,
    pub(super) size: usize,
    /// The offset of the byte that has a scale's exponent.
    pub(super) exponent: usize,
    /// The offset of each f16.
    pub(super) scales: &'static [usize],
    /// The offset and length of each run of bytes that is coded as it is.
    pub(super) fields: &'static [(usize, usize)],
    pub(super) codes: Codes,
}

const fn kind(
    code: u8,
    size: usize,
    scales: &'static [usize],
    fields: &'static [(usize, usize)],
    codes: Codes,
) -> Type {
    let exponent = if let [first, ..] = scales { *first + 1 } else { 0 };
    Type { code, size, exponent, scales, fields, codes }
}

/// The six-bit scales and minima of Q4_K and Q5_K: four of each, then the low bits of four more.
const SIX_BIT_SCALES: &[(usize, usize)] = &[(4, 4), (8, 4), (12, 4)];

/// In order of size, since eight blocks of Q4_0 would pass for one of Q4_K.
pub(super) static TYPES: [Type; 20] = {
    use Codes::{Mirrored, None, Packed, Peaked};
    [
        kind(39, 17, &[], &[(0, 1)], Packed(&[bits::<4, 16, 16, 0>(1)])), // MXFP4
        kind(2, 18, &[0], &[], Packed(&[bits::<4, 16, 16, 0>(2)])),       // Q4_0 and IQ4_NL
        kind(3, 20, &[0, 2], &[], Packed(&[bits::<4, 16, 16, 0>(4)])),    // Q4_1
        kind(6, 22, &[0], &[], Packed(&[bits::<4, 16, 16, 0>(6), bits::<1, 1, 4, 4>(2)])), // Q5_0
        kind(7, 24, &[0, 2], &[], Packed(&[bits::<4, 16, 16, 0>(8), bits::<1, 1, 4, 4>(4)])), // Q5_1
        kind(8, 34, &[0], &[], Peaked),                      // Q8_0
        kind(19, 50, &[0], &[(2, 32), (34, 16)], None),      // IQ1_S
        kind(34, 54, &[52], &[(0, 48), (48, 4)], None),      // TQ1_0
        kind(16, 66, &[0], &[(2, 64)], None),                // IQ2_XXS
        kind(35, 66, &[64], &[(0, 64)], None),               // TQ2_0
        kind(17, 74, &[0], &[(2, 64), (66, 8)], None),       // IQ2_XS
        kind(22, 82, &[0], &[(2, 72), (74, 8)], None),       // IQ2_S
        kind(10, 84, &[80, 82], &[(0, 16), (16, 64)], None), // Q2_K
        kind(18, 98, &[0], &[(2, 64), (66, 32)], None),      // IQ3_XXS
        kind(21, 110, &[0], &[(2, 64), (66, 40), (106, 4)], None), // IQ3_S
        kind(
            11, // Q3_K
            110,
            &[108],
            &[(96, 8), (104, 4)],
            Packed(&[bits::<2, 32, 64, 0>(32), bits::<1, 32, 32, 2>(0)]),
        ),
        kind(23, 136, &[0], &[(2, 2), (4, 4)], Packed(&[bits::<4, 16, 128, 0>(8)])), // IQ4_XS
        kind(12, 144, &[0, 2], SIX_BIT_SCALES, Mirrored(&[bits::<4, 32, 128, 0>(16)])), // Q4_K
        kind(
            13, // Q5_K
            176,
            &[0, 2],
            SIX_BIT_SCALES,
            Mirrored(&[bits::<4, 32, 128, 0>(48), bits::<1, 32, 32, 4>(16)]),
        ),
        kind(
            14, // Q6_K
            210,
            &[208],
            &[(192, 16)],
            Packed(&[bits::<4, 64, 128, 0>(0), bits::<2, 32, 64, 4>(128)]),
        ),
    ]
};

#[cfg(test)]
mod tests {
    use super::*;
    use crate::common::wire::Reader;

    #[test]
    fn any_bytes_come_back_as_any_type() {
        let mut rng = fastrand::Rng::with_seed(1);
        let bytes: Vec<_> = std::iter::repeat_with(|| rng.u8(..)).take(5000).collect();
        for kind in &TYPES {
            let (mut chunk, mut out) = (Vec::new(), vec![0xa5; bytes.len()]);
            super::super::encode(kind, 1 << 18, &bytes, &mut chunk).unwrap();
            super::super::decode(Reader(&chunk), &mut out).unwrap();
            assert!(out == bytes, "{}", kind.code);
        }
    }
}

//! Planes that dusq 0.1 wrote as pairs: two of 16 bytes to a symbol, with the strays listed apart.

use crate::common::error::require;
use crate::common::scratch::Scratch;
use crate::common::wire::Reader;
use crate::entropy::released::decode_bytes;
use crate::{Result, simd};

pub(super) fn read_pairs(reader: &mut Reader<'_>, out: &mut [u8], needed: &[u8]) -> Result<()> {
    let [base, shift] = reader.fixed::<[u8; 2]>()?;
    require(shift <= 4, "a byte plane's nibbles are shifted too far")?;
    let (paired, odd) = out.as_chunks_mut();
    let mut pairs = Scratch::<u8>::new(paired.len());
    decode_bytes(reader, &mut pairs, needed)?;
    simd::vectorized(
        #[inline(always)]
        || unpack(base, shift, &pairs, paired),
    );
    odd.copy_from_slice(reader.take(odd.len())?);

    let mut rest = out;
    for _ in 0..reader.count()? {
        let gap = reader.varint()?;
        require(gap < rest.len() as u64, "a stray byte lies outside its plane")?;
        rest[gap as usize] = reader.fixed()?;
        rest = &mut rest[gap as usize + 1..];
    }
    Ok(())
}

#[inline(always)]
fn unpack(base: u8, shift: u8, pairs: &[u8], out: &mut [[u8; 2]]) {
    for (out, &pair) in out.iter_mut().zip(pairs) {
        let byte = |nibble: u8| base.wrapping_add(nibble << shift);
        *out = [byte(pair % 16), byte(pair / 16)];
    }
}

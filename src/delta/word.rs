//! Values as unsigned integers of their own width.

/// Evaluates `$body` with `$word` naming the unsigned integer of `$size` bytes, 8 at most.
macro_rules! with_word {
    ($size:expr, $word:ident => $body:expr) => {
        match $size {
            1 => {
                type $word = u8;
                $body
            }
            2 => {
                type $word = u16;
                $body
            }
            4 => {
                type $word = u32;
                $body
            }
            _ => {
                type $word = u64;
                $body
            }
        }
    };
}
pub(super) use with_word;

/// The words of `bytes`, which have any alignment.
#[inline(always)]
pub(super) fn words<W: bytemuck::Pod>(bytes: &[u8]) -> impl Iterator<Item = W> {
    bytes.chunks_exact(size_of::<W>()).map(bytemuck::pod_read_unaligned)
}

//! From `docs/format/codebook.md`.

use half::{bf16, f16};

use super::{BF16, Chunk, Cursor, F16, cabac, rans, table_rans};

pub fn decode(chunk: Chunk) -> Vec<f32> {
    let mut head = Cursor(chunk.head);
    let (coder, origin) = (head.u8(), head.varint());
    let centre = |bytes| match (Cursor(bytes).uint(chunk.size), chunk.dtype) {
        (bits, F16) => f16::from_bits(bits as u16).to_f32(),
        (bits, BF16) => bf16::from_bits(bits as u16).to_f32(),
        (bits, _) => f32::from_bits(bits as u32),
    };
    let centres: Vec<f32> = head.0.chunks(chunk.size).map(centre).collect();
    assert!(origin < centres.len() && centres.len() <= 4096);
    let indices = match coder {
        0 => table_rans::points(chunk.bytes, &vec![0; chunk.len], 1, false),
        1 => cabac::decode(chunk.bytes, chunk.len, |_| (0, 1.0)),
        2 => rans::points(chunk.bytes, &vec![0; chunk.len], 1, false),
        _ => panic!("unknown coder {coder}"),
    };
    indices.into_iter().map(|index| centres[(origin as i32 + index) as usize]).collect()
}

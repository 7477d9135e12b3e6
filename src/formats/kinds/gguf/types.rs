//! ggml's types, by their codes in `ggml.h`.

use crate::Dtype;

const PLAIN: [(u64, Dtype); 8] = [
    (0, Dtype::F32),
    (1, Dtype::F16),
    (24, Dtype::I8),
    (25, Dtype::I16),
    (26, Dtype::I32),
    (27, Dtype::I64),
    (28, Dtype::F64),
    (30, Dtype::BF16),
];

/// Each quantized type's code and name, and the values and bytes of one of its blocks.
const BLOCKS: [(u64, &str, u64, u64); 25] = [
    (2, "Q4_0", 32, 18),
    (3, "Q4_1", 32, 20),
    (6, "Q5_0", 32, 22),
    (7, "Q5_1", 32, 24),
    (8, "Q8_0", 32, 34),
    (10, "Q2_K", 256, 84),
    (11, "Q3_K", 256, 110),
    (12, "Q4_K", 256, 144),
    (13, "Q5_K", 256, 176),
    (14, "Q6_K", 256, 210),
    (15, "Q8_K", 256, 292),
    (16, "IQ2_XXS", 256, 66),
    (17, "IQ2_XS", 256, 74),
    (18, "IQ3_XXS", 256, 98),
    (19, "IQ1_S", 256, 50),
    (20, "IQ4_NL", 32, 18),
    (21, "IQ3_S", 256, 110),
    (22, "IQ2_S", 256, 82),
    (23, "IQ4_XS", 256, 136),
    (29, "IQ1_M", 256, 56),
    (34, "TQ1_0", 256, 54),
    (35, "TQ2_0", 256, 66),
    (39, "MXFP4", 32, 17),
    (40, "NVFP4", 64, 36),
    (41, "Q1_0", 128, 18),
];

pub(super) struct Block {
    pub name: &'static str,
    pub values: u64,
    pub bytes: u64,
}

pub(super) fn plain(code: u64) -> Option<Dtype> {
    PLAIN.into_iter().find_map(|(known, dtype)| (known == code).then_some(dtype))
}

pub(super) fn block(code: u64) -> Option<Block> {
    let (_, name, values, bytes) = BLOCKS.into_iter().find(|block| block.0 == code)?;
    Some(Block { name, values, bytes })
}

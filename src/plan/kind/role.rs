//! What a tensor does in its network, as far as its shape and the words of its name tell.

/// Fewer rows than this are no vocabulary.
const SMALLEST_VOCABULARY: u64 = 4096;
/// More weights for each pair of channels than this are no kernel.
const LARGEST_KERNEL: u64 = 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(in crate::plan) enum Role {
    Query,
    Key,
    Value,
    /// Query, key and value in one matrix.
    Attention,
    AttentionOutput,
    Gate,
    Up,
    Down,
    /// Any other matrix of a numbered block.
    Inner,
    /// A table of tokens that is only looked up.
    Embedding,
    /// A table of tokens that makes the logits, and may be looked up as well.
    Head,
    Convolution,
    Depthwise,
    Other,
}

impl Role {
    /// A tied embedding counts as an `Embedding` here, since only the whole model can tell.
    pub fn of(name: &str, shape: &[u64]) -> Self {
        match *shape {
            [rows, columns] => Self::of_matrix(name, rows, columns),
            [_, inputs, ref kernel @ ..] if kernel.iter().product::<u64>() <= LARGEST_KERNEL => {
                if inputs == 1 {
                    Self::Depthwise
                } else {
                    Self::Convolution
                }
            }
            _ => Self::Other,
        }
    }

    fn of_matrix(name: &str, rows: u64, columns: u64) -> Self {
        let module = module(name);
        let leaf = module.rsplit('.').next().unwrap_or_default();
        let has = |words: &[&str]| words.iter().any(|word| module.contains(word));
        if block(name).is_none() {
            let is_table = rows >= SMALLEST_VOCABULARY && rows > columns && !leaf.contains("pos");
            return match leaf {
                _ if !is_table => Self::Other,
                "embed_out" | "output" | "proj_out" | "decoder" => Self::Head,
                _ if leaf.contains("head") => Self::Head,
                _ if has(&["emb", "wte", "shared"]) => Self::Embedding,
                _ => Self::Other,
            };
        }
        // Hubs decorate the same few words in many ways: `q_proj`, `to_q`, `q_lin`, `wq`.
        let word = leaf.trim_start_matches("to_").trim_end_matches("_lin");
        match word.trim_end_matches("_weight").trim_end_matches("_proj") {
            "q" | "wq" | "query" => Self::Query,
            "k" | "wk" | "key" => Self::Key,
            "v" | "wv" | "value" => Self::Value,
            "qkv" | "Wqkv" | "wqkv" | "c_attn" | "query_key_value" => Self::Attention,
            "gate" | "gate_up" | "wi_0" | "w1" => Self::Gate,
            "up" | "wi" | "wi_1" | "w3" | "fc1" | "lin1" | "c_fc" | "dense_h_to_4h" => Self::Up,
            _ if has(&["attn", "attention", "Attention"]) => {
                if rows == 3 * columns {
                    Self::Attention
                } else {
                    Self::AttentionOutput
                }
            }
            "down" | "wo" | "w2" | "fc2" | "lin2" | "c" | "dense_4h_to_h" => Self::Down,
            _ if has(&["intermediate"]) => Self::Up,
            _ if has(&["output"]) => Self::Down,
            _ => Self::Inner,
        }
    }
}

/// The name without a last `.weight`.
pub(in crate::plan) fn module(name: &str) -> &str {
    name.strip_suffix(".weight").unwrap_or(name)
}

/// For a tensor in a numbered block, the name of its stack and its place there: `("model.layers.",
/// 7)` for `model.layers.7.mlp.up_proj.weight`.
pub(in crate::plan) fn block(name: &str) -> Option<(&str, u64)> {
    let mut start = 0;
    name.split('.').find_map(|word| {
        let stack = &name[..start];
        start += word.len() + 1;
        Some((stack, word.parse().ok()?))
    })
}

/// The numbers that end the words of a name: 3 and 0 for `layer3.0.conv.weight`.
pub(in crate::plan) fn numbers(name: &str) -> impl Iterator<Item = u64> {
    let digits = name.split('.').map(|word| word.rsplit(|c: char| !c.is_ascii_digit()).next());
    digits.filter_map(|digits| digits?.parse().ok())
}

#[cfg(test)]
mod tests {
    use super::Role::*;
    use super::*;

    #[test]
    fn roles_follow_the_usual_naming_schemes() {
        let cases: &[(&str, &[u64], Role)] = &[
            ("model.layers.3.self_attn.q_proj.weight", &[64, 64], Query),
            ("layers.3.attention.wk.weight", &[16, 64], Key),
            ("encoder.layer.0.attention.self.value.weight", &[64, 64], Value),
            ("down_blocks.1.attentions.0.attn1.to_v.weight", &[64, 64], Value),
            ("h.0.attn.c_attn.weight", &[64, 192], Attention),
            ("resblocks.0.attn.in_proj_weight", &[192, 64], Attention),
            ("h.0.attn.c_proj.weight", &[64, 64], AttentionOutput),
            ("layers.3.attention.wo.weight", &[64, 64], AttentionOutput),
            ("encoder.layer.0.attention.output.dense.weight", &[64, 64], AttentionOutput),
            ("model.layers.3.mlp.gate_proj.weight", &[256, 64], Gate),
            ("encoder.layer.0.intermediate.dense.weight", &[256, 64], Up),
            ("encoder.layer.0.output.dense.weight", &[64, 256], Down),
            ("layers.0.feed_forward.intermediate_dense.weight", &[256, 64], Up),
            ("layers.0.mixer.x_proj.weight", &[64, 256], Inner),
            ("h.0.mlp.c_proj.weight", &[256, 64], Down),
            ("block.0.layer.1.DenseReluDense.wo.weight", &[64, 256], Down),
            ("model.embed_tokens.weight", &[32000, 64], Embedding),
            ("embed_positions.weight", &[8192, 64], Other),
            ("lm_head.weight", &[32000, 64], Head),
            ("head.weight", &[1000, 64], Other),
            ("layer1.0.conv2.weight", &[64, 64, 3, 3], Convolution),
            ("blocks.1.0.conv_dw.weight", &[96, 1, 3, 3], Depthwise),
            ("layers.0.experts.down_proj", &[2048, 2048], Down),
            ("", &[64, 64], Other),
        ];
        for &(name, shape, role) in cases {
            assert_eq!(Role::of(name, shape), role, "{name}");
        }
    }

    #[test]
    fn the_block_is_the_first_number() {
        assert_eq!(block("é.layers.7.experts.2.w1"), Some(("é.layers.", 7)));
        assert_eq!(block("0.weight"), Some(("", 0)));
        assert_eq!(block("fc1.weight"), None);
    }
}

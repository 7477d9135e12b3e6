//! What each tensor does, from the nodes that use it.
//!
//! Exporters give matrices names such as `onnx::MatMul_1234`. One pass over the nodes follows each
//! layer's output to where it is used, and gives the layer the name that such a layer usually has.

use std::collections::HashMap;

use super::model::{Model, Node, Tensor};
use crate::tensor::manifest::{Hint, Usage};

/// A matrix with more weights than this is a layer's, whatever the graph does with it.
const LARGEST_TABLE: u64 = 1 << 20;
/// Operators that hand a tensor on with its rows and columns in place.
const KEEPING: [&str; 3] = ["Identity", "Cast", "CastLike"];
/// Operators that use only the shape.
const MEASURING: [&str; 2] = ["Shape", "Size"];
/// Operators whose constants are masks, tables, scales and offsets, and never a layer's weights.
const ARITHMETIC: [&str; 21] = [
    "Add",
    "Sub",
    "Mul",
    "Div",
    "Pow",
    "Sum",
    "Min",
    "Max",
    "Where",
    "Equal",
    "Less",
    "Greater",
    "Expand",
    "GridSample",
    "STFT",
    "RotaryEmbedding",
    "GroupQueryAttention",
    "QuantizeLinear",
    "DequantizeLinear",
    "MatMulNBits",
    "GatherBlockQuantized",
];

/// Where a value comes from. Tensors are given by their numbers.
#[derive(Clone, Copy)]
enum Origin {
    /// It is this tensor, perhaps transposed.
    Constant(usize, bool),
    /// The last layer on the way had this matrix.
    Layer(usize),
    /// The product of the outputs of two layers, which may be queries and keys.
    Scores([usize; 2]),
    /// The softmax of those.
    Probabilities,
    /// Their product with the values.
    Attended,
}

/// Where a tensor has several, the last one here stands.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Role {
    Embedding,
    Convolution,
    Linear,
    Up,
    Gate,
    Down,
    Head,
    AttentionOutput,
    Value,
    Key,
    Query,
    Attention,
}

#[derive(Clone, Default)]
struct Use {
    /// With the number of its block.
    role: Option<(Role, usize)>,
    inputs_first: bool,
    has_bias: bool,
    is_exact: bool,
}

struct Walk<'a> {
    model: &'a Model,
    /// Each with the number of the node at which that began.
    origins: HashMap<&'a str, (usize, Origin)>,
    uses: Vec<Use>,
    /// The attention layers so far.
    blocks: usize,
}

/// One for each of the model's tensors.
pub(super) fn hints(model: &Model) -> Vec<Hint> {
    // Sibling subgraphs may use the same names, and all tensors of one name share a hint.
    let ids: HashMap<_, _> = model.tensors.iter().map(|tensor| &*tensor.name).zip(0..).collect();
    let origins = ids.iter().map(|(&name, &id)| (name, (0, Origin::Constant(id, false)))).collect();
    let uses = vec![Use::default(); model.tensors.len()];
    let mut walk = Walk { model, origins, uses, blocks: 0 };
    for (at, node) in (1..).zip(&model.nodes) {
        if let Some(origin) = walk.visit(node).map(|new| (at, new)).or_else(|| walk.latest(node)) {
            let outputs = node.outputs.iter().filter(|name| !name.is_empty());
            walk.origins.extend(outputs.map(|name| (&**name, origin)));
        }
    }
    for output in &model.outputs {
        match walk.origins.get(&**output) {
            Some(&(_, Origin::Layer(id))) => walk.give(id, Role::Head),
            Some(&(_, Origin::Constant(id, _))) => walk.uses[id].is_exact = true,
            _ => {}
        }
    }
    model.tensors.iter().map(|tensor| walk.uses[ids[&*tensor.name]].hint(tensor)).collect()
}

impl Walk<'_> {
    /// The origin of the node's outputs, if it makes a new one.
    fn visit(&mut self, node: &Node) -> Option<Origin> {
        use Origin::{Attended, Constant, Layer, Probabilities, Scores};
        let origin = |name: &String| self.origins.get(&**name).map(|&(_, origin)| origin);
        let inputs: Vec<_> = node.inputs.iter().map(origin).collect();
        match (&*node.operator, &inputs[..]) {
            (name, &[Some(same @ Constant(..)), ..]) if KEEPING.contains(&name) => Some(same),
            ("Transpose", &[Some(Constant(id, turned))]) => Some(Constant(id, !turned)),
            ("Gather", &[Some(Constant(id, _)), ..]) => {
                self.give(id, Role::Embedding);
                None
            }
            ("Conv" | "ConvTranspose" | "FusedConv", &[_, Some(Constant(id, _)), ..]) => {
                self.give(id, Role::Convolution);
                None
            }
            ("MatMul" | "FusedMatMul" | "Gemm", &[input, Some(Constant(id, turned)), ..]) => {
                self.layer(id, turned == node.transposes, input);
                self.uses[id].has_bias |= inputs.len() > 2;
                Some(Layer(id))
            }
            ("MatMul" | "FusedMatMul", &[Some(Probabilities), values]) => {
                if let Some(Layer(id)) = values {
                    self.give(id, Role::Value);
                }
                Some(Attended)
            }
            ("MatMul" | "FusedMatMul", &[Some(Layer(a)), Some(Layer(b))]) => Some(Scores([a, b])),
            ("Softmax", &[Some(Scores(pair))]) => {
                self.attention(pair);
                Some(Probabilities)
            }
            // onnxruntime's own operator holds all three matrices, or takes their outputs as one.
            ("Attention", &[_, Some(Constant(id, turned)), ..]) => {
                self.layer(id, !turned, None);
                self.attention([id; 2]);
                Some(Attended)
            }
            (name, &[Some(Layer(query)), ref rest @ ..]) if name.ends_with("Attention") => {
                let [key, value] = [0, 1].map(|at| match rest.get(at) {
                    Some(&Some(Layer(id))) => id,
                    _ => query,
                });
                self.attention([query, key]);
                self.give(value, Role::Value);
                self.keep_exact(node, &inputs);
                Some(Attended)
            }
            (
                "Add",
                &[Some(Layer(id)), Some(Constant(..))] | &[Some(Constant(..)), Some(Layer(id))],
            ) => {
                self.uses[id].has_bias = true;
                self.keep_exact(node, &inputs);
                None
            }
            ("Mul", &[Some(Layer(gate)), Some(Layer(up))]) if gate != up => {
                if [gate, up].iter().all(|&id| self.role(id) == Some(Role::Up)) {
                    self.give(gate, Role::Gate);
                }
                None
            }
            _ => {
                self.keep_exact(node, &inputs);
                None
            }
        }
    }

    /// The newest origin among the node's inputs, which its outputs have too.
    fn latest(&self, node: &Node) -> Option<(usize, Origin)> {
        let inputs = node.inputs.iter().filter_map(|name| self.origins.get(&**name).copied());
        let computed = inputs.filter(|(_, origin)| !matches!(origin, Origin::Constant(..)));
        computed.max_by_key(|&(at, _)| at).filter(|_| !MEASURING.contains(&&*node.operator))
    }

    fn layer(&mut self, id: usize, inputs_first: bool, input: Option<Origin>) {
        let widens = match self.model.tensors[id].shape[..] {
            [.., rows, columns] if inputs_first => columns > rows,
            [.., rows, columns] => rows > columns,
            _ => false,
        };
        let follows_up = matches!(input, Some(Origin::Layer(before))
            if matches!(self.role(before), Some(Role::Up | Role::Gate)));
        self.uses[id].inputs_first = inputs_first;
        let role = match input {
            Some(Origin::Attended) => Role::AttentionOutput,
            _ if follows_up && !widens => Role::Down,
            _ if widens && self.blocks > 0 => Role::Up,
            _ => Role::Linear,
        };
        self.give(id, role);
    }

    fn attention(&mut self, [query, key]: [usize; 2]) {
        self.blocks += 1;
        self.give(query, if query == key { Role::Attention } else { Role::Query });
        self.give(key, Role::Key);
    }

    fn keep_exact(&mut self, node: &Node, inputs: &[Option<Origin>]) {
        for input in inputs.iter().filter(|_| ARITHMETIC.contains(&&*node.operator)) {
            if let &Some(Origin::Constant(id, _)) = input {
                self.uses[id].is_exact = true;
            }
        }
    }

    fn role(&self, id: usize) -> Option<Role> {
        self.uses[id].role.map(|(role, _)| role)
    }

    fn give(&mut self, id: usize, role: Role) {
        // The last block's feed-forward output may be the model's, and is no head for that.
        let is_inner = role == Role::Head && self.role(id) == Some(Role::Down);
        if Some(role) > self.role(id) && !is_inner {
            self.uses[id].role = Some((role, self.blocks.saturating_sub(1)));
        }
    }
}

impl Use {
    fn hint(&self, tensor: &Tensor) -> Hint {
        let has_a_name = tensor.name.ends_with("weight");
        let len = tensor.shape.iter().fold(1, |len, &size| size.saturating_mul(len));
        // A product with a small matrix and no bias may be a filter bank or a search in a codebook.
        let is_layer = self.has_bias || len > LARGEST_TABLE;
        let alias = self.role.and_then(|(role, block)| {
            let in_block = |layer| Some(format!("layers.{block}.{layer}.weight"));
            match role {
                Role::Embedding => (!has_a_name).then(|| "embedding.weight".into()),
                Role::Convolution => (!has_a_name).then(|| "conv.weight".into()),
                Role::Linear => (is_layer && !has_a_name).then(|| "linear.weight".into()),
                Role::Head => is_layer.then(|| "head.weight".into()),
                Role::Up => in_block("mlp.up"),
                Role::Gate => in_block("mlp.gate"),
                Role::Down => in_block("mlp.down"),
                Role::AttentionOutput => in_block("attn.out"),
                Role::Value => in_block("attn.v"),
                Role::Key => in_block("attn.k"),
                Role::Query => in_block("attn.q"),
                Role::Attention => in_block("attn.qkv"),
            }
        });
        let usage = if self.is_exact { Usage::Exact } else { Usage::Any };
        Hint { usage, alias, inputs_first: self.inputs_first, packed_weights: None }
    }
}

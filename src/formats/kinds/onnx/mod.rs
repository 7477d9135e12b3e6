//! ONNX: a protocol buffer with a graph, whose tensors lie in it or in files beside it.

mod model;
mod protobuf;
mod roles;
mod twins;

use std::collections::{BTreeMap, HashSet};

use self::model::{GRAPH, IR_VERSION, Model, PRODUCER, Tensor};
use self::protobuf::{Fields, Value};
use super::Format;
use crate::Dtype;
use crate::formats::File;
use crate::formats::pieces::slice;
use crate::formats::read::mistakes::failed_download;
use crate::formats::read::splicer::Splicer;
use crate::formats::read::{Input, Parsed};
use crate::formats::write::splice::{PART, PERMUTED};
use crate::tensor::manifest::{Hint, Part, Usage};

pub(super) static FORMAT: Format = Format {
    name: "onnx",
    title: "an ONNX file",
    extensions: &["onnx"],
    kinds: &[],
    rank: super::EXPORT_RANK,
    is_always_a_model: true,
    has_views: false,
    recognises,
    read,
    rewrite: None,
};

/// Far above any version so far.
const LAST_IR_VERSION: u64 = 64;
/// A model has no more fields than this before its graph.
const FIELDS_BEFORE_GRAPH: usize = 16;
/// A graph has thousands of smaller constants, such as axes, which stay among its other bytes.
const SMALLEST_CONSTANT: u64 = 1024;

/// Each type's code in `onnx.proto`. The others are text, or pack several values into a byte.
const TYPES: [(u64, Dtype); 20] = [
    (1, Dtype::F32),
    (2, Dtype::U8),
    (3, Dtype::I8),
    (4, Dtype::U16),
    (5, Dtype::I16),
    (6, Dtype::I32),
    (7, Dtype::I64),
    (9, Dtype::Bool),
    (10, Dtype::F16),
    (11, Dtype::F64),
    (12, Dtype::U32),
    (13, Dtype::U64),
    (14, Dtype::C64),
    (15, Dtype::C128),
    (16, Dtype::BF16),
    (17, Dtype::F8E4M3),
    (18, Dtype::F8E4M3Fnuz),
    (19, Dtype::F8E5M2),
    (20, Dtype::F8E5M2Fnuz),
    (24, Dtype::F8E8M0),
];

/// It has no signature, but starts with its version, and its graph follows soon.
fn recognises(input: &Input<'_>) -> Parsed<bool> {
    let cursor = &mut input.cursor();
    let mut fields = Fields(0..input.source.len());
    let mut fields = std::iter::from_fn(|| fields.next(cursor).ok().flatten());
    let has_version = input.head.first() == Some(&((IR_VERSION << 3) as u8))
        && matches!(fields.next(), Some((_, Value::Number(1..=LAST_IR_VERSION))));
    // The file of a lone tensor may start alike, but its field 2 is a number and not a name.
    let fields = fields.take_while(|field| !matches!(field, (PRODUCER, Value::Number(_))));
    let is_graph = |field| matches!(field, (GRAPH, Value::Bytes(_)));
    // The name shows it even if the download was cut short.
    let is_named = input.name.extension == "onnx";
    Ok(has_version && (is_named || fields.take(FIELDS_BEFORE_GRAPH).any(is_graph)))
}

fn read(input: &Input<'_>) -> Parsed<Vec<File<'static>>> {
    let model = Model::read(input)?;
    // For the model's own file and each of external data, its tensors with their offsets.
    let (mut own, mut external) = (Vec::new(), BTreeMap::<_, Vec<_>>::new());
    for (tensor, hint) in model.tensors.iter().zip(roles::hints(&model)) {
        if let Some(location) = tensor.external("location") {
            let tensors = external.entry(location.trim_start_matches("./")).or_default();
            tensors.push(external_part(input, tensor, hint)?);
        } else if let Some(bytes) = &tensor.bytes {
            let len = bytes.end - bytes.start;
            if !tensor.is_attribute || len >= SMALLEST_CONSTANT {
                own.push((bytes.start, part(input, tensor, hint, Some(len))?));
            }
        }
    }
    let mut files = vec![spliced(input, own)?];
    for (location, tensors) in external {
        files.push(spliced(&input.beside(location)?, tensors)?);
    }
    Ok(files)
}

fn spliced(input: &Input<'_>, tensors: Vec<(u64, Part)>) -> Parsed<File<'static>> {
    let place = |(offset, part): &(u64, Part)| *offset..offset.saturating_add(part.size());
    let (places, len) = (tensors.iter().map(place).collect::<Vec<_>>(), input.source.len());
    if let Some(end) = places.iter().map(|place| place.end).max().filter(|&end| end > len) {
        failed_download(input)?;
        input.check_reaches(end)?;
    }
    let pieces = tensors.into_iter().zip(&places);
    let pieces = pieces.map(|((_, part), place)| (part, slice(&input.source, place.clone())));
    let mut pieces: Vec<_> = pieces.collect();
    let turned = twins::join(input, &mut pieces)?;
    let (mut splicer, mut placed) = (Splicer::new(input), HashSet::new());
    for (id, (piece, place)) in pieces.into_iter().zip(places).enumerate() {
        if !placed.insert((place.start, piece.0.dtype, piece.0.shape.clone())) {
            splicer.view(piece);
        } else if turned.contains(&id) {
            splicer.step(place, vec![PERMUTED, 1, 0], vec![piece]);
        } else {
            splicer.step(place, vec![PART], vec![piece]);
        }
    }
    splicer.finish(&FORMAT)
}

/// With its offset.
fn external_part(input: &Input<'_>, tensor: &Tensor, mut hint: Hint) -> Parsed<(u64, Part)> {
    let number = |key| {
        let invalid = |_| input.damaged(format!("tensor {:?} has an invalid {key}", tensor.name));
        tensor.external(key).map(|text| text.parse::<u64>().map_err(invalid)).transpose()
    };
    // Other values would fail it.
    if tensor.external("checksum").is_some() {
        hint.usage = Usage::Exact;
    }
    Ok((number("offset")?.unwrap_or(0), part(input, tensor, hint, number("length")?)?))
}

/// A tensor of a type that dusq lacks, or of another length than its shape gives, is its bytes.
fn part(input: &Input<'_>, tensor: &Tensor, hint: Hint, len: Option<u64>) -> Parsed<Part> {
    let Tensor { name, shape, data_type, .. } = tensor;
    let dtype = TYPES.iter().find(|(code, _)| code == data_type);
    let typed = dtype.map(|&(_, dtype)| input.tensor(name.clone(), dtype, shape.clone()));
    match typed.transpose()?.filter(|part| len.is_none_or(|len| len == part.size())) {
        Some(part) => Ok(Part { hint, ..part }),
        None => input.tensor(name.clone(), Dtype::U8, vec![len.unwrap_or(0)]),
    }
}

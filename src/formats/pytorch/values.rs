//! What a checkpoint holds beside tensors: kept as JSON, or the reason to refuse the file.

use std::collections::{BTreeMap, HashSet};
use std::path::Path;

use pytorch_reader::{PickleValue, PytorchReader};
use serde_json::{Value, json};

use super::{opcodes, pickle_member, unconvertible, unreadable};
use crate::Result;
use crate::formats::file::Input;
use crate::formats::zipped::Zip;
use crate::formats::{Purpose, slice};

/// How the parser names a tensor among other values.
const TENSOR: &str = "torch.Tensor";

/// What the parser has lost of the file, if that matters to the purpose of reading it.
pub(super) fn loss(
    input: &Input<'_>,
    zip: Option<&Zip<'_>>,
    reader: &PytorchReader,
) -> Result<Option<String>> {
    let stored = reader.metadata().total_data_size.unwrap_or(0) as u64;
    let pickle = match zip.and_then(|zip| Some((zip, pickle_member(zip)?))) {
        Some((zip, member)) => zip.read(member, input.spill, &input.reading.progress)?,
        None => slice(&input.source, 0..input.source.len().saturating_sub(stored)),
    };
    let found = opcodes::scan(&pickle.read(0..pickle.len())?);
    if found.module && input.reading.purpose == Purpose::Convert {
        return Ok(Some("it holds a whole nn.Module; save its state_dict()".into()));
    }
    let empty = if found.shared_container { first_empty(&root(input.path)?) } else { None };
    Ok(empty.map(|name| {
        format!("it holds one dictionary or list twice, so {name:?} may have lost its contents; save a copy there")
    }))
}

fn root(path: &Path) -> Result<PickleValue> {
    PytorchReader::read_pickle_data(path, None).map_err(|error| unreadable(path, error))
}

/// The name of an empty dictionary or list within `value`.
fn first_empty(value: &PickleValue) -> Option<String> {
    let children: BTreeMap<_, _> = match value {
        PickleValue::Dict(entries) => {
            entries.iter().map(|(key, child)| (key.clone(), child)).collect()
        }
        PickleValue::List(items) => {
            (0..).map(|index: usize| index.to_string()).zip(items).collect()
        }
        _ => return None,
    };
    if children.is_empty() {
        return Some(String::new());
    }
    children.into_iter().find_map(|(key, child)| {
        first_empty(child).map(|rest| if rest.is_empty() { key } else { format!("{key}.{rest}") })
    })
}

/// The saved object, with tensors by name. `None` if it is a flat dictionary of tensors.
pub(super) fn as_json(path: &Path) -> Result<Option<String>> {
    let mut json = convert(root(path)?, &mut Vec::new(), &mut HashSet::new())
        .map_err(|reason| unconvertible(path, &reason))?;
    let Some(entries) = json.as_object_mut() else { return Ok(Some(json.to_string())) };
    entries.retain(|key, value| *value != json!({ "__tensor__": key }));
    Ok((!entries.is_empty()).then(|| json.to_string()))
}

fn convert(
    value: PickleValue,
    keys: &mut Vec<String>,
    names: &mut HashSet<String>,
) -> Result<Value, String> {
    let mut child = |key: String, value| {
        keys.push(key);
        let json = convert(value, keys, names);
        keys.pop();
        json
    };
    Ok(match value {
        PickleValue::None => Value::Null,
        PickleValue::Bool(value) => value.into(),
        PickleValue::Int(value) => value.into(),
        PickleValue::Float(value) if value.is_finite() => value.into(),
        PickleValue::Float(value) => json!({ "__float__": value.to_string() }),
        PickleValue::String(value) => value.into(),
        PickleValue::Bytes(value) => json!({ "__bytes__": value }),
        PickleValue::List(items) => {
            let items = items.into_iter().enumerate();
            items.map(|(index, item)| child(index.to_string(), item)).collect::<Result<_, _>>()?
        }
        PickleValue::Dict(entries) => {
            let entries = BTreeMap::from_iter(entries).into_iter();
            let entries = entries.map(|(key, value)| Ok((key.clone(), child(key, value)?)));
            Value::Object(entries.collect::<Result<_, String>>()?)
        }
        PickleValue::Unsupported(kind) => {
            let name = keys.join(".");
            if kind != TENSOR {
                return Err(format!("{name:?} is a {kind:?}, which safetensors cannot hold"));
            }
            if !names.insert(name.clone()) {
                return Err(format!("two of its tensors would both be named {name:?}"));
            }
            json!({ "__tensor__": name })
        }
    })
}

//! What a checkpoint holds beside tensors: kept as JSON, or the reason to refuse the file.

use std::collections::{BTreeMap, HashSet};
use std::path::Path;

use pytorch_reader::{PickleValue, PytorchReader};
use serde_json::{Value, json};

use super::{pickle_member, unconvertible, unreadable};
use crate::Result;
use crate::checkpoint::file::Input;
use crate::checkpoint::slice;
use crate::checkpoint::zipped::Zip;

/// How the parser names a tensor among other values.
const TENSOR: &str = "torch.Tensor";
/// The attribute that every `nn.Module` has, as pickles spell a string before and from protocol 4.
const MODULE_MARKS: [&[u8]; 2] = [b"X\x08\0\0\0_modules", b"\x8c\x08_modules"];

/// The parser would take a pickled module for its `state_dict()`, and drop its class and settings.
pub(super) fn refuse_modules(
    input: &Input<'_>,
    zip: Option<&Zip<'_>>,
    reader: &PytorchReader,
) -> Result<()> {
    let stored = reader.metadata().total_data_size.unwrap_or(0) as u64;
    let pickle = match zip.and_then(|zip| Some((zip, pickle_member(zip)?))) {
        Some((zip, member)) => zip.read(member, input.spill, &input.reading.progress)?,
        None => slice(&input.source, 0..input.source.len().saturating_sub(stored)),
    };
    let pickle = pickle.read(0..pickle.len())?;
    if MODULE_MARKS.iter().any(|mark| pickle.windows(mark.len()).any(|window| window == *mark)) {
        return Err(unconvertible(input.path, "it holds a whole nn.Module; save its state_dict()"));
    }
    Ok(())
}

/// The saved object, with tensors by name. `None` if it is a flat dictionary of tensors.
pub(super) fn as_json(path: &Path) -> Result<Option<String>> {
    let root =
        PytorchReader::read_pickle_data(path, None).map_err(|error| unreadable(path, error))?;
    let mut json = convert(root, &mut Vec::new(), &mut HashSet::new())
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

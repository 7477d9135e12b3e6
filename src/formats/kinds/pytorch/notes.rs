//! What a checkpoint holds beside tensors, as JSON for the metadata of a safetensors file.

use serde_json::{Map, Value, json};

use super::pickle::{Id, Object, Pickle};
use super::walk::{Budget, DEEPEST, extended};
use crate::formats::LONE_ARRAY;
use crate::formats::read::Parsed;

struct Notes<'a> {
    pickle: &'a Pickle,
    /// The objects on the way here, and the instances that have been described.
    closed: Vec<bool>,
    budget: Budget,
}

/// The saved object, with tensors by name. `None` if it is a flat dictionary of tensors.
pub(super) fn as_json(pickle: &Pickle) -> Parsed<Option<String>> {
    let closed = vec![false; pickle.objects.len()];
    let mut json =
        Notes { pickle, closed, budget: Budget::new(pickle) }.value(pickle.root, "", 0)?;
    let Some(entries) = json.as_object_mut() else { return Ok(Some(json.to_string())) };
    entries.retain(|key, value| *value != json!({ "__tensor__": key }));
    Ok((!entries.is_empty()).then(|| json.to_string()))
}

impl Notes<'_> {
    fn value(&mut self, id: Id, name: &str, depth: usize) -> Parsed<Value> {
        let pickle = self.pickle;
        self.budget.spend(1 + name.len() + pickle.text(id).map_or(0, str::len))?;
        let compound = match &pickle.objects[id] {
            Object::None => return Ok(Value::Null),
            Object::Bool(value) => return Ok(json!(value)),
            Object::Int(value) => return Ok(json!(value)),
            Object::Float(value) if value.is_finite() => return Ok(json!(value)),
            Object::Float(value) => return Ok(json!({ "__float__": value.to_string() })),
            Object::Text(value) | Object::Global(value) => return Ok(json!(value)),
            Object::Bytes(value) => {
                return self.budget.spend(value.len()).map(|()| json!({ "__bytes__": value }));
            }
            Object::Compound(_) if pickle.view(id).is_some() => {
                return Ok(
                    json!({ "__tensor__": if name.is_empty() { LONE_ARRAY } else { name } }),
                );
            }
            Object::Compound(compound) if !self.closed[id] && depth < DEEPEST => compound,
            _ => return Ok(json!({ "__omitted__": true })),
        };
        self.closed[id] = true;
        let is_plain = compound.entries.is_some() || compound.call.is_none();
        let mut children = Vec::new();
        for (key, child) in pickle.children(compound) {
            let key = key.text(pickle);
            let value = self.value(child, &extended(name, &key), depth + 1)?;
            children.push((key.into_owned(), value));
        }
        let mut fields = Map::new();
        if let Some([class, arguments]) = compound.call.filter(|_| !is_plain) {
            let parts = [
                ("__class__", Some(class)),
                ("__arguments__", Some(arguments)),
                ("__state__", compound.state),
            ];
            for (key, part) in parts.into_iter().filter_map(|(key, part)| Some((key, part?))) {
                fields.insert(key.into(), self.value(part, name, depth + 1)?);
            }
        }
        self.closed[id] = !is_plain;
        Ok(if is_plain && compound.entries.is_none() {
            children.into_iter().map(|(_, value)| value).collect()
        } else {
            fields.into_iter().chain(children).collect()
        })
    }
}

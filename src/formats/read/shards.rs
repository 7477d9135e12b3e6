//! Shard indexes, such as `model.safetensors.index.json`.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use serde_json::{Map, Value};

use super::names::{Name, converted_path, join, split};
use super::refuse;
use crate::Result;
use crate::formats::File;
use crate::formats::notes::LONGEST_HEADER;
use crate::formats::pieces::in_memory;
use crate::tensor::manifest::FileKind;

#[derive(serde::Deserialize, serde::Serialize)]
pub(crate) struct ShardIndex {
    #[serde(flatten)]
    rest: Map<String, Value>,
    /// The file of each tensor.
    weight_map: BTreeMap<String, String>,
    #[serde(skip)]
    path: Vec<u8>,
}

impl ShardIndex {
    /// `None` if the file is no shard index. Fails if it has the name of one, but cannot be parsed.
    pub fn read(file: &File<'_>) -> Result<Option<Self>> {
        let name = Name::parse(&file.path);
        let is_index = name.is_index && (name.is_safetensors() || name.is_pytorch());
        match &file.pieces[..] {
            [(_, source)] if is_index && source.len() <= LONGEST_HEADER => {
                let json = source.read(0..source.len())?;
                let json = json.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&json);
                let index = serde_json::from_slice(json).map_err(|error| {
                    let path = String::from_utf8_lossy(&file.path);
                    refuse(
                        path.as_ref().as_ref(),
                        format!("it is no valid shard index: {:?}", error.to_string()),
                    )
                })?;
                Ok(Some(Self { path: file.path.clone(), ..index }))
            }
            _ => Ok(None),
        }
    }

    /// The paths of its shards in the checkpoint.
    pub fn shards(&self) -> BTreeSet<Vec<u8>> {
        self.weight_map.values().map(|shard| shard_path(&self.path, shard)).collect()
    }

    /// The index of the same shards as safetensors.
    pub fn converted(mut self) -> Self {
        for shard in self.weight_map.values_mut() {
            *shard = String::from_utf8_lossy(&converted_path(shard.as_bytes())).into_owned();
        }
        Self { path: converted_path(&self.path), ..self }
    }

    /// Drops the tensors that `files` lack, and counts the size of the others again.
    pub fn restrict_to(&mut self, files: &[File<'_>]) {
        let sizes: HashMap<_, _> = files
            .iter()
            .flat_map(|file| {
                file.tensors().map(|(part, _)| ((&file.path, &part.name), part.size()))
            })
            .collect();
        let mut total = 0;
        self.weight_map.retain(|name, shard| {
            let size = sizes.get(&(&shard_path(&self.path, shard), name)).copied();
            size.inspect(|&size| total += size).is_some()
        });
        if let Some(size) =
            self.rest.get_mut("metadata").and_then(|notes| notes.get_mut("total_size"))
        {
            *size = total.into();
        }
    }

    pub fn into_file(self) -> File<'static> {
        let mut json = serde_json::to_vec_pretty(&self).expect("every key is a string");
        json.push(b'\n');
        File::new(self.path, FileKind::Plain, vec![in_memory(json)])
    }
}

fn shard_path(index: &[u8], shard: &str) -> Vec<u8> {
    join(split(index).0, shard.trim_start_matches("./").as_bytes())
}

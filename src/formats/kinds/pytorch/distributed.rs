//! The folders that `torch.distributed.checkpoint` writes.
//!
//! Each `.distcp` file is a row of what `torch.save` makes of one shard of a tensor. The pickle
//! `.metadata` gives the name, file, offset and length of each.

use std::collections::{BTreeMap, HashSet};

use super::pickle::{Id, Pickle};
use super::saved::Saved;
use super::walk::{OPTIMIZER_MARK, usage_by_name};
use super::{Format, locate, place};
use crate::formats::pieces::slice;
use crate::formats::read::splicer::Splicer;
use crate::formats::read::{Input, Parsed, unreadable};
use crate::formats::{File, LONE_ARRAY};
use crate::tensor::manifest::Usage;

pub(crate) static FORMAT: Format = Format {
    name: "distcp",
    title: "a distributed checkpoint",
    extensions: &["distcp", "metadata"],
    kinds: &[],
    rank: 1,
    is_always_a_model: true,
    has_views: false,
    recognises: |input| {
        Ok(is_shards(input)
            || input.head.windows(MODULE.len()).any(|at| at == MODULE)
                && input.name.extension == "metadata")
    },
    read,
    rewrite: None,
};

/// The metadata's pickle starts by naming its class in this module.
const MODULE: &[u8] = b"torch.distributed";

struct Item<'a> {
    offset: u64,
    len: u64,
    name: &'a str,
}

fn is_shards(input: &Input<'_>) -> bool {
    input.name.extension == "distcp" && input.head.starts_with(b"PK")
}

fn read(input: &Input<'_>) -> Parsed<Vec<File<'static>>> {
    if is_shards(input) {
        let reason = "it is a part of a distributed checkpoint, and needs its folder's .metadata";
        return Err(unreadable(reason));
    }
    let pickle = Pickle::read(&mut input.cursor())?;
    let unknown = || unreadable("it does not say where its tensors are stored");
    let table = pickle.get(pickle.root, "storage_data").and_then(|table| pickle.compound(table));
    let mut by_file = BTreeMap::<_, Vec<_>>::new();
    for &[index, place] in table.and_then(|table| table.entries.as_ref()).ok_or_else(unknown)? {
        let (file, item) = item(&pickle, index, place).ok_or_else(unknown)?;
        by_file.entry(file).or_default().push(item);
    }
    let names = by_file.values().flatten().map(|item| item.name);
    let optimizers: HashSet<_> =
        names.filter_map(|name| Some(name.split_once(OPTIMIZER_MARK)?.0)).collect();
    let mut files = vec![input.carried()?];
    for (file, items) in by_file {
        files.extend(shards(&input.beside(file)?, items, &optimizers)?);
    }
    Ok(files)
}

fn item(pickle: &Pickle, index: Id, place: Id) -> Option<(&str, Item<'_>)> {
    let number = |key| pickle.count(pickle.get(place, key)?);
    let name = pickle.text(pickle.get(index, "fqn")?)?;
    let item = Item { offset: number("offset")?, len: number("length")?, name };
    Some((pickle.text(pickle.get(place, "relative_path")?)?, item))
}

/// `optimizers` has the start of the names under each optimizer.
fn shards(
    input: &Input<'_>,
    mut items: Vec<Item<'_>>,
    optimizers: &HashSet<&str>,
) -> Parsed<Vec<File<'static>>> {
    let (mut splicer, mut is_complete, mut end) = (Splicer::new(input), true, 0);
    items.sort_unstable_by_key(|item| item.offset);
    for Item { offset, len, name } in items {
        if offset < std::mem::replace(&mut end, offset.saturating_add(len)) {
            return Err(unreadable("its tensors overlap"));
        }
        input.check_reaches(end)?;
        let item = input.with_source(slice(&input.source, offset..end))?;
        // An extension may have compressed or encrypted it.
        if !super::recognises(&item)? {
            return Err(unreadable(format!("its item {name:?} is not as torch.save writes it")));
        }
        let saved = Saved::read(&item)?;
        let mut tensors = locate(&item, &saved)?;
        let is_state = name.match_indices("state.").any(|(at, _)| optimizers.contains(&name[..at]));
        for part in tensors.iter_mut().map(|tensor| &mut tensor.part) {
            part.name =
                if part.name == LONE_ARRAY { name.into() } else { format!("{name}.{}", part.name) };
            let usage = if is_state { Usage::TrainerState } else { usage_by_name(name) };
            part.hint.usage = part.hint.usage.max(usage);
        }
        is_complete &= place::place(&item, &saved, tensors, &mut splicer, offset)?;
    }
    let mut files = vec![splicer.finish(&FORMAT)?];
    files.extend((!is_complete).then(|| input.hides_tensors()));
    Ok(files)
}

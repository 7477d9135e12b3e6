//! Tables, sizes and names, as they are printed.

use std::path::Path;

use comfy_table::{CellAlignment, Table, presets};

use crate::{Codec, WorstTensor};

/// Escapes what a terminal would act on or hide, since names come from files.
pub(super) fn printable(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for character in text.chars() {
        match character {
            '"' | '\'' | '\\' => escaped.push(character),
            _ => escaped.extend(character.escape_debug()),
        }
    }
    escaped
}

pub(super) fn path(path: &Path) -> String {
    printable(&path.to_string_lossy())
}

pub(super) fn size(bytes: u64) -> String {
    indicatif::DecimalBytes(bytes).to_string()
}

pub(super) fn codec(codec: Codec, delta: bool) -> String {
    format!("{codec}{}", if delta { " delta" } else { "" })
}

pub(super) fn worst(worst: &WorstTensor) -> String {
    let WorstTensor { name, bulk_sqnr_db, .. } = worst;
    format!(
        "The worst tensor is {}, with {bulk_sqnr_db:.1} dB in the bulk of its values.",
        shortened(name)
    )
}

/// `1 tensor`, `2 tensors`.
pub(super) fn count(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// Every row is padded to the widest cell, so a cell of any length loses its middle.
fn shortened(cell: &str) -> String {
    const KEPT: usize = 80;
    let cell = printable(cell);
    let mut starts = cell.char_indices().map(|(at, _)| at);
    match (starts.nth(KEPT), starts.nth_back(KEPT - 1)) {
        (Some(cut), Some(resumed)) => format!("{}…{}", &cell[..cut], &cell[resumed..]),
        _ => cell,
    }
}

/// A table whose first `left` columns are text, and whose others are numbers.
pub(super) fn table(
    header: &[&str],
    left: usize,
    rows: impl IntoIterator<Item = Vec<String>>,
) -> String {
    let mut table = Table::new();
    table.load_style(presets::NOTHING).set_header(header);
    table.add_rows(
        rows.into_iter().map(|row| row.iter().map(|cell| shortened(cell)).collect::<Vec<_>>()),
    );
    for (index, column) in table.column_iter_mut().enumerate() {
        column.set_padding((0, 2));
        column.set_cell_alignment(if index < left {
            CellAlignment::Left
        } else {
            CellAlignment::Right
        });
    }
    table.trim_fmt()
}

/// Tensors' names, each after its file's if any name occurs twice.
pub(super) fn labels<'a>(tensors: impl Iterator<Item = (&'a str, &'a str)> + Clone) -> Vec<String> {
    let mut seen = std::collections::HashSet::new();
    let distinct = tensors.clone().all(|(_, name)| seen.insert(name));
    tensors
        .map(|(file, name)| if distinct { name.to_owned() } else { format!("{file}: {name}") })
        .collect()
}

//! Describing a file as its tensors, where they lie, and all its other bytes as they are.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use super::{Input, Parsed, unreadable};
use crate::common::wire::Put;
use crate::formats::pieces::{in_memory, plain, slice};
use crate::formats::write::joined::Joined;
use crate::formats::write::splice::{CHECKSUM, END_RUN, PART, START_RUN};
use crate::formats::{File, Format, Piece};
use crate::tensor::manifest::{FileKind, Part};

pub(crate) struct Splicer<'a> {
    input: &'a Input<'a>,
    steps: Vec<Step>,
    /// Tensors that have no bytes of their own in the file.
    views: Vec<Piece<'static>>,
    /// Each range of the file whose CRC-32 it holds, with the offsets at which it does.
    runs: Vec<(Range<u64>, Vec<u64>)>,
}

struct Step {
    place: Range<u64>,
    /// Its code, and what follows that.
    code: Vec<u8>,
    pieces: Vec<Piece<'static>>,
}

impl<'a> Splicer<'a> {
    pub fn new(input: &'a Input<'a>) -> Self {
        Self { input, steps: Vec::new(), views: Vec::new(), runs: Vec::new() }
    }

    /// A part whose bytes start at `offset`. The caller has checked that they lie in the file.
    pub fn place(&mut self, offset: u64, part: Part) {
        let place = offset..offset + part.size();
        let piece = (part, slice(&self.input.source, place.clone()));
        self.step(place, vec![PART], vec![piece]);
    }

    /// Parts from which a step makes the bytes of `place`.
    pub fn step(&mut self, place: Range<u64>, code: Vec<u8>, pieces: Vec<Piece<'static>>) {
        if place.is_empty() {
            self.views.extend(pieces);
        } else {
            self.steps.push(Step { place, code, pieces });
        }
    }

    pub fn view(&mut self, tensor: Piece<'static>) {
        self.views.push(tensor);
    }

    /// Has the CRC-32 of `run` worked out anew, and written at each of `fields`.
    pub fn checksum(&mut self, run: Range<u64>, fields: Vec<u64>) {
        self.runs.push((run, fields));
    }

    pub fn finish(mut self, format: &Format) -> Parsed<File<'static>> {
        self.runs.sort_unstable_by_key(|(run, _)| run.start);
        for (number, (run, fields)) in self.runs.into_iter().enumerate() {
            let mut add = |place, code| self.steps.push(Step { place, code, pieces: Vec::new() });
            add(run.start..run.start, vec![START_RUN]);
            add(run.end..run.end, vec![END_RUN]);
            let mut code = vec![CHECKSUM];
            code.put_varint(number as u64);
            fields.into_iter().for_each(|offset| add(offset..offset + 4, code.clone()));
        }
        self.steps.sort_by_key(|step| (step.place.start, step.place.end, step.code[0] != END_RUN));

        let whole = &self.input.source;
        let (mut frame, mut list, mut pieces) = (Vec::new(), Vec::new(), Vec::new());
        let (mut end, mut is_in_run) = (0, false);
        for Step { place, code, pieces: placed } in self.steps {
            let is_nested = is_in_run && matches!(code[0], START_RUN | CHECKSUM);
            if place.start < end || is_nested {
                return Err(unreadable("its tensors overlap"));
            }
            is_in_run = code[0] == START_RUN || is_in_run && code[0] != END_RUN;
            if place.start > end {
                frame.push((slice(whole, end..place.start), 1));
            }
            list.put_varint(place.start - end);
            list.extend(code);
            pieces.extend(placed);
            end = place.end;
        }
        frame.push((slice(whole, end..whole.len()), 1));
        pieces.splice(..0, [plain(Arc::new(Joined::new(frame))), in_memory(list)]);
        pieces.extend(self.views);
        make_names_distinct(&mut pieces);
        Ok(File { member: format.name.into(), ..self.input.file(FileKind::Spliced, pieces) })
    }
}

/// A name that is taken gets a number, as in `w#2`.
pub(crate) fn make_names_distinct(pieces: &mut [Piece<'_>]) {
    let mut counts = HashMap::<String, u64>::new();
    for (part, _) in pieces.iter_mut().filter(|(part, _)| part.is_tensor) {
        while let Some(count) = counts.get_mut(&part.name) {
            *count += 1;
            part.name = format!("{}#{count}", part.name);
        }
        counts.insert(part.name.clone(), 1);
    }
}

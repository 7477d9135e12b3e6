//! The table that ends a command with many inputs.

use std::sync::atomic::Ordering::Relaxed;

use super::{Context, text, with_flags};
use crate::Result;
use crate::bulk::{Outcome, Status};

/// A report, as one input's line of the table.
pub(super) trait Row: serde::Serialize {
    /// The columns after the input, the result and the output: text first, then numbers.
    const TEXTS: &[&str];
    const NUMBERS: &[&str];

    /// The result in a word, then a cell for each column.
    fn cells(&self) -> (&'static str, Vec<String>);

    fn warnings(&self) -> &[String] {
        &[]
    }
}

#[derive(serde::Serialize)]
struct Summary<'a, R> {
    done: usize,
    skipped: usize,
    failed: usize,
    results: Vec<Line<'a, R>>,
}

#[derive(serde::Serialize)]
struct Line<'a, R> {
    input: String,
    output: Option<String>,
    status: &'static str,
    error: Option<String>,
    report: Option<&'a R>,
}

impl Context {
    /// What to print. If any input failed, so does the command.
    pub(super) fn render_all<R: Row>(&self, outcomes: &[Outcome<R>]) -> Result<String> {
        let results = outcomes.iter().map(|Outcome { input, output, status }| {
            let (status, error, report) = match status {
                Status::Done(report) => ("done", None, Some(report)),
                Status::Skipped => ("skipped", None, None),
                Status::Failed(error) => ("failed", Some(with_flags(&error.to_string())), None),
            };
            let output = output.as_ref().map(|output| output.to_string_lossy().into_owned());
            Line { input: input.to_string_lossy().into_owned(), output, status, error, report }
        });
        let results: Vec<_> = results.collect();
        let [done, skipped, failed] = ["done", "skipped", "failed"]
            .map(|status| results.iter().filter(|line| line.status == status).count());
        self.has_failures.store(failed > 0, Relaxed);
        self.render(&Summary { done, skipped, failed, results }, table)
    }
}

fn table<R: Row>(Summary { done, skipped, failed, results }: &Summary<'_, R>) -> String {
    let has_outputs = results.iter().any(|line| line.output.is_some());
    let first = &["input", "result", "output"][..2 + usize::from(has_outputs)];
    let rows = results.iter().map(|line| {
        let (result, cells) = line.report.map_or((line.status, Vec::new()), R::cells);
        let output = has_outputs.then(|| line.output.clone().unwrap_or_default());
        [line.input.clone(), result.into()].into_iter().chain(output).chain(cells).collect()
    });
    let header = [first, R::TEXTS, R::NUMBERS].concat();
    let mut lines = vec![text::table(&header, first.len() + R::TEXTS.len(), rows), String::new()];
    for line in results {
        let warnings = line.report.into_iter().flat_map(R::warnings).map(|text| with_flags(text));
        let notes = warnings.chain(line.error.clone());
        lines.extend(notes.map(|note| text::printable(&format!("{}: {note}", line.input))));
    }
    lines.push(format!("{done} done, {skipped} skipped as done before, {failed} failed."));
    lines.join("\n")
}

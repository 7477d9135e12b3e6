//! The command line, one file a command. It is in the library so that the Python package can ship it.

mod analyze;
mod bench;
mod bulk;
mod compare;
mod compress;
mod decompress;
mod design;
mod detach;
mod in_python;
mod inspect;
pub mod measure;
mod pipes;
mod plot;
mod progress;
mod text;
mod verify;

use std::ffi::OsString;
use std::io::{self, Write};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use clap::{CommandFactory, Parser};

use crate::{Error, Progress, Result};

#[derive(Parser)]
#[command(
    name = "dusq",
    bin_name = "dusq",
    version,
    about = "Compresses neural-network weights",
    max_term_width = 100
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// Threads to use [default: one a core]
    #[arg(long, global = true, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1024))]
    threads: Option<u16>,
    /// Print the report as JSON
    #[arg(long, global = true)]
    json: bool,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Compress each checkpoint into an archive
    Compress(Box<compress::Args>),
    /// Restore the checkpoint in each archive
    Decompress(decompress::Args),
    /// Make a delta stand alone, so that the links before it can be deleted
    Detach(detach::Args),
    /// List an archive's tensors, with their codecs and sizes
    Inspect(inspect::Args),
    /// Check that archives decode, without writing anything
    Verify(verify::Args),
    /// Measure the error between two checkpoints or archives
    Compare(compare::Args),
    /// Measure which weights matter (needs the Python package)
    Calibrate(in_python::Args),
    /// Measure the damage to a model's outputs (needs the Python package)
    Evaluate(in_python::Args),
    /// Find the smallest archive that meets a limit on damage (needs the Python package)
    Tune(in_python::Args),
    /// Measure each codec's size, error and speed on this machine
    Bench(bench::Args),
    /// Design a dual-mode quantizer from its equations
    Design(design::Args),
    /// Measure how a checkpoint's weights fare under the dual-mode quantizer and its rivals
    Analyze(analyze::Args),
    /// Print a completion script for a shell
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
}

/// What every command is given.
#[derive(Default)]
struct Context {
    json: bool,
    progress: Progress,
    /// Whether data went to standard output, so that the report must not.
    stdout_is_taken: AtomicBool,
    /// Whether any of several inputs failed.
    has_failures: AtomicBool,
}

impl Context {
    /// What to print: `report` under `--json`, and otherwise `text`.
    fn render<T: serde::Serialize>(
        &self,
        report: &T,
        text: impl FnOnce(&T) -> String,
    ) -> Result<String> {
        if !self.json {
            return Ok(text(report));
        }
        serde_json::to_string_pretty(report)
            .map_err(|error| Error::InvalidArgument(error.to_string()))
    }
}

/// Runs the command and returns its exit status.
pub fn run(args: impl IntoIterator<Item = OsString>) -> u8 {
    let cli = match Cli::try_parse_from(args) {
        Ok(cli) => cli,
        Err(error) => {
            let _ = error.print();
            return error.exit_code() as u8;
        }
    };
    let context = Context { json: cli.json, ..Context::default() };
    let printed = execute(cli, &context).and_then(|report| {
        let is_taken = context.stdout_is_taken.load(Relaxed);
        let out: &mut dyn Write = if is_taken { &mut io::stderr() } else { &mut io::stdout() };
        match writeln!(out, "{}", report.trim_end()) {
            // A reader such as `head` has all that it wants.
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
            result => result.map_err(Error::io("standard output".as_ref())),
        }
    });
    let Err(error) = printed else { return context.has_failures.load(Relaxed).into() };
    let _ = writeln!(io::stderr(), "error: {}", text::printable(&with_flags(&error.to_string())));
    if matches!(error, Error::Cancelled) { 130 } else { 1 }
}

/// A message of the library, with the options that it names spelled as flags.
fn with_flags(message: &str) -> String {
    let command = Cli::command();
    let options = command.get_subcommands().flat_map(clap::Command::get_arguments);
    let flags = options.filter_map(|option| Some((option.get_id(), option.get_long()?)));
    flags.fold(message.to_owned(), |message, (field, flag)| {
        message.replace(&format!("`{field}`"), &format!("--{flag}"))
    })
}

fn execute(cli: Cli, context: &Context) -> Result<String> {
    crate::SimdLevel::current()?;
    let pool =
        rayon::ThreadPoolBuilder::new().num_threads(cli.threads.map_or(0, usize::from)).build();
    let pool =
        pool.map_err(|error| Error::InvalidArgument(format!("cannot start threads: {error}")))?;
    pool.install(|| match cli.command {
        Command::Compress(args) => compress::run(*args, context),
        Command::Decompress(args) => decompress::run(args, context),
        Command::Detach(args) => detach::run(args, context),
        Command::Inspect(args) => inspect::run(args, context),
        Command::Verify(args) => verify::run(args, context),
        Command::Compare(args) => compare::run(args, context),
        Command::Calibrate(_args) | Command::Evaluate(_args) | Command::Tune(_args) => {
            in_python::run()
        }
        Command::Bench(args) => bench::run(args, context),
        Command::Design(args) => design::run(args, context),
        Command::Analyze(args) => analyze::run(args, context),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "dusq", &mut script);
            Ok(String::from_utf8_lossy(&script).into_owned())
        }
    })
}

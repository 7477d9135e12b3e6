//! Every command beside `cp` or a plain read of the same files, with its memory. Linux only.
//!
//!     cargo bench --bench commands -- /dev/shm MODEL [FINE_TUNE=BASE] [5000x64x128] ...
//!
//! Inputs are copied into the first argument, which should be a RAM disk. `COUNTxROWSxCOLUMNS`
//! makes up a model and its base. `ONLY=text` keeps the rows whose names hold that text, and
//! `THREADS=1,4,16` chooses the columns.

mod input;
mod timing;

use std::path::Path;
use std::process::Command;

use timing::measure;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

const SETTINGS: [&str; 11] = [
    "--codec dual",
    "--codec dual --no-mmap",
    "--codec dual --base base",
    "--codec dual --base base.dusq",
    "--codec uniform",
    "--base base.dusq",
    "--bits 4",
    "--sqnr 30",
    "--codec codebook",
    "--codec lossless",
    "--codec lossless --base base",
];

fn main() -> Result<()> {
    let mut arguments = std::env::args().skip(1).filter(|argument| argument != "--bench");
    let disk = arguments.next().ok_or("name a RAM disk, then the inputs")?;
    let threads = std::env::var("THREADS").unwrap_or("1,2".into());
    let threads: Vec<_> = threads.split(',').collect();
    for argument in arguments {
        let folder = tempfile::tempdir_in(&disk)?;
        input::prepare(&argument, folder.path())?;
        println!("\n{argument}\n");
        println!(
            "| Seconds, with threads: | {} | first / limit | MB, apart from mapped pages |\n|{}",
            threads.join(" | "),
            " --- |".repeat(threads.len() + 3)
        );
        table(folder.path(), &threads)?;
    }
    Ok(())
}

fn table(folder: &Path, threads: &[&str]) -> Result<()> {
    let only = std::env::var("ONLY").unwrap_or_default();
    let limit = |name: &str, script: &str| -> Result<f64> {
        let seconds = measure(
            Command::new("sh").args(["-c", script]).current_dir(folder),
            Some(&folder.join("out")),
        )?
        .seconds;
        println!("| {name} | {seconds:.3} |");
        Ok(seconds)
    };
    let copy = limit("cp", "cp -r model out")?;
    let read = limit("cat", "find model -type f -exec cat {} +")?;
    let row = |name: &str, arguments: &str, output: Option<&str>, limit: f64| -> Result<()> {
        let run = |&threads: &&str| {
            let mut command = Command::new(env!("CARGO_BIN_EXE_dusq"));
            command
                .args(arguments.split_whitespace())
                .args(["--threads", threads])
                .current_dir(folder);
            measure(&mut command, output.map(|name| folder.join(name)).as_deref())
        };
        let runs = threads.iter().map(run).collect::<Result<Vec<_>>>()?;
        let cells: Vec<_> = runs.iter().map(|run| format!("{:.3}", run.seconds)).collect();
        let memory = runs.iter().map(|run| run.megabytes).fold(0.0, f64::max);
        let ratio = runs[0].seconds / limit;
        println!("| {name} | {} | {ratio:.2} | {memory:.0} |", cells.join(" | "));
        Ok(())
    };

    if folder.join("base").exists() {
        dusq::compress(folder.join("base"), folder.join("base.dusq"), &dusq::Options::default())?;
    }
    for setting in SETTINGS.into_iter().filter(|setting| setting.contains(&only)) {
        let base = setting.find("--base").map_or("", |at| &setting[at..]);
        if !base.is_empty() && !folder.join("base").exists() {
            continue;
        }
        row(
            &format!("compress {setting}"),
            &format!("compress model -o a.dusq {setting}"),
            Some("a.dusq"),
            copy,
        )?;
        let mapping = if setting.contains("--no-mmap") { "--no-mmap" } else { "" };
        row(
            "… decompress",
            &format!("decompress a.dusq -o out {base} {mapping}"),
            Some("out"),
            copy,
        )?;
        row("… verify", &format!("verify a.dusq {base}"), None, read)?;
        if setting == SETTINGS[0] {
            row("… inspect", "inspect a.dusq", None, read)?;
            row("… compare", "compare model a.dusq", None, read)?;
        }
    }
    Ok(())
}

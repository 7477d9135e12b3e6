//! The whole commands beside `cp`, with their memory.

use std::error::Error;
use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

const RUNS: usize = 7;

pub fn run(checkpoint: &Path) -> Result<(), Box<dyn Error>> {
    let folder = tempfile::tempdir_in(checkpoint.parent().ok_or("the checkpoint has no folder")?)?;
    let [archive, restored] =
        ["model.dusq", "restored.safetensors"].map(|name| folder.path().join(name));
    println!(
        "| command | threads | seconds | / cp | MB, apart from mapped pages |\n| --- | --- | --- | --- | --- |"
    );
    let (copy, _) = measure(Command::new("cp").args([checkpoint, &restored]), &restored)?;
    println!("| cp | 1 | {copy:.3} | 1.00 | |");
    for threads in ["1", "2"] {
        let compress = (&["compress", "--codec", "dual"][..], checkpoint, &archive);
        for (arguments, input, output) in [compress, (&["decompress"], &archive, &restored)] {
            let mut command = Command::new(env!("CARGO_BIN_EXE_dusq"));
            command.args(arguments).arg(input).arg("-o").arg(output).args(["--threads", threads]);
            let (seconds, memory) = measure(&mut command, output)?;
            println!(
                "| {} | {threads} | {seconds:.3} | {:.2} | {memory:.0} |",
                arguments.join(" "),
                seconds / copy
            );
        }
    }
    Ok(())
}

/// The median seconds, and the most megabytes of anonymous memory seen in one more run.
fn measure(command: &mut Command, output: &Path) -> Result<(f64, f64), Box<dyn Error>> {
    let (mut times, mut kilobytes) = (Vec::new(), 0.0_f64);
    for run in 0..=RUNS {
        if output.exists() {
            fs::remove_file(output)?;
        }
        let start = Instant::now();
        let mut child = command.stdout(Stdio::null()).spawn()?;
        while run == 0 && child.try_wait()?.is_none() {
            let status = fs::read_to_string(format!("/proc/{}/status", child.id()))?;
            let field =
                status.lines().find_map(|line| line.strip_prefix("RssAnon:")?.strip_suffix("kB"));
            kilobytes = kilobytes.max(field.map_or(Ok(0.0), |field| field.trim().parse())?);
            std::thread::sleep(Duration::from_micros(500));
        }
        if !child.wait()?.success() {
            return Err(format!("{command:?} failed").into());
        }
        times.extend((run > 0).then(|| start.elapsed()));
    }
    times.sort_unstable();
    Ok((times[RUNS / 2].as_secs_f64(), kilobytes * 1024.0 / 1e6))
}

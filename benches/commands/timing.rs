//! The time and memory of a process.

use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use crate::Result;

/// Short commands are repeated until they have taken this long.
const BUDGET: Duration = Duration::from_millis(400);

pub struct Measured {
    /// The median.
    pub seconds: f64,
    /// The most anonymous memory seen.
    pub megabytes: f64,
}

/// `output` is deleted before each run.
pub fn measure(command: &mut Command, output: Option<&Path>) -> Result<Measured> {
    let (mut times, mut kilobytes) = (Vec::new(), 0.0_f64);
    while times.len() < 2 || times[1..].iter().sum::<Duration>() < BUDGET {
        match output {
            Some(output) if output.is_dir() => fs::remove_dir_all(output)?,
            Some(output) if output.exists() => fs::remove_file(output)?,
            _ => {}
        }
        let start = Instant::now();
        let mut child = command.stdout(Stdio::null()).spawn()?;
        let status = format!("/proc/{}/status", child.id());
        let (succeeded, seen) = std::thread::scope(|scope| {
            let watcher = scope.spawn(|| watch(&status));
            let succeeded = child.wait().is_ok_and(|status| status.success());
            times.push(start.elapsed());
            (succeeded, watcher.join().expect("the watcher does not panic"))
        });
        if !succeeded {
            return Err(format!("{command:?} failed").into());
        }
        kilobytes = kilobytes.max(seen);
    }
    // The first run pays for memory that the machine has not touched yet.
    times.remove(0);
    times.sort_unstable();
    Ok(Measured {
        seconds: times[times.len() / 2].as_secs_f64(),
        megabytes: kilobytes * 1024.0 / 1e6,
    })
}

/// The largest `RssAnon`, in kB, until the process is gone.
fn watch(status: &str) -> f64 {
    let mut most = 0.0_f64;
    while let Ok(status) = fs::read_to_string(status) {
        let field = status.lines().find_map(|line| {
            line.strip_prefix("RssAnon:")?.strip_suffix("kB")?.trim().parse().ok()
        });
        most = most.max(field.unwrap_or(0.0));
        std::thread::sleep(Duration::from_millis(5));
    }
    most
}

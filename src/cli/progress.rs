//! The progress bar, and Ctrl-C.

use std::io::IsTerminal;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};

use super::Context;

pub(super) const REFRESH: Duration = Duration::from_millis(100);

impl Context {
    /// Runs `work` under a bar if there is a terminal. A signal cancels it, so that it can clean up.
    pub(super) fn watch<T>(&self, work: impl FnOnce() -> T) -> T {
        let progress = self.progress.clone();
        // Without the handler a signal still ends the process, and no output is left half written.
        let _ = ctrlc::set_handler(move || progress.cancel());
        if !std::io::stderr().is_terminal() {
            return work();
        }
        let (running, finished) = mpsc::channel::<()>();
        std::thread::scope(|scope| {
            scope.spawn(move || {
                let style = ProgressStyle::with_template(
                    "{wide_bar} {decimal_bytes}/{decimal_total_bytes}, {eta} left",
                );
                let bar =
                    ProgressBar::no_length().with_style(style.expect("the template is valid"));
                while finished.recv_timeout(REFRESH) == Err(RecvTimeoutError::Timeout) {
                    let (done, total) = self.progress.position();
                    bar.set_length(total.max(1));
                    bar.set_position(done);
                }
                bar.finish_and_clear();
            });
            let _running = running;
            work()
        })
    }
}

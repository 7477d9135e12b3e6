//! The `dusq` command.

fn main() -> std::process::ExitCode {
    dusq::cli::run(std::env::args_os()).into()
}

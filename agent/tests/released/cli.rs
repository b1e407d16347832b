//! `tracelet::cli` as it was released.

use std::process::ExitCode;

fn main() -> ExitCode {
    tracelet::cli::main()
}

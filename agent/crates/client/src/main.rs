//! `kubectl-tracelet`. Under the name `kubectl_complete-tracelet` it answers kubectl's requests for completion.

use std::path::Path;
use std::process::ExitCode;

use tracelet_client::{plugin, report};

fn main() -> ExitCode {
    let mut words = std::env::args_os().map(|word| word.to_string_lossy().into_owned());
    let path: String = words.next().unwrap_or_default();
    let program: &str = Path::new(&path).file_stem().and_then(|name| name.to_str()).unwrap_or_default();
    let outcome: anyhow::Result<()> = plugin::run_as(program, &words.collect::<Vec<_>>()).unwrap_or_else(plugin::run);
    outcome.map_or_else(|error| report(&error), |()| ExitCode::SUCCESS)
}

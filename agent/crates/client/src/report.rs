//! Tells the user why a command failed.

use std::io;
use std::io::Write as _;
use std::process::ExitCode;

use crate::{Exit, render};

/// Prints the error on standard error, and returns the exit code that goes with it.
pub fn report(error: &anyhow::Error) -> ExitCode {
    // As with `| head`: the reader has all that it wanted.
    if error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe) {
        return ExitCode::SUCCESS;
    }
    let _ = writeln!(io::stderr(), "tracelet: {}", render::escape_controls(&causes(error)));
    error.downcast_ref::<Exit>().map_or(ExitCode::FAILURE, |exit| exit.code().into())
}

/// The error and its causes on one line, without those that an outer message has quoted already.
pub fn causes(error: &anyhow::Error) -> String {
    let mut text = String::new();
    for cause in error.chain() {
        let (said, is_last) = match cause.downcast_ref::<kube::Error>() {
            Some(kube::Error::Api(status)) => (status.message.clone(), true),
            _ => (cause.to_string(), false),
        };
        if !text.contains(&said) {
            text += if text.is_empty() { "" } else { ": " };
            text += &said;
        }
        if is_last {
            break;
        }
    }
    text
}

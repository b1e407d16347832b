//! Running programs on this machine. PATH has kubectl, Helm, `tracelet` and the plugin.

use std::io::Write;
use std::process::{Command, Stdio};
use std::thread;

#[derive(Debug)]
pub struct Outcome {
    /// `None` if a signal ended the program.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Outcome {
    pub fn succeeded(&self) -> bool {
        self.code == Some(0)
    }

    /// The standard output of a program that must have succeeded.
    #[track_caller]
    pub fn expect_success(self, what: &str) -> String {
        assert!(self.succeeded(), "{what} ended with {:?}\n{}\n{}", self.code, self.stdout, self.stderr);
        self.stdout
    }
}

/// Runs `command` to its end, with `input` as its standard input.
pub fn try_run(command: &mut Command, input: &str) -> Outcome {
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.spawn().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    let mut stdin = child.stdin.take().unwrap();
    let output = thread::scope(|scope| {
        scope.spawn(move || stdin.write_all(input.as_bytes()));
        child.wait_with_output().unwrap()
    });
    Outcome {
        code: output.status.code(),
        stdout: String::from_utf8_lossy(&output.stdout).into_owned(),
        stderr: String::from_utf8_lossy(&output.stderr).into_owned(),
    }
}

/// Returns the standard output.
#[track_caller]
pub fn run(command: &mut Command) -> String {
    try_run(command, "").expect_success(&format!("{command:?}"))
}

pub fn try_kubectl(arguments: &[&str], input: &str) -> Outcome {
    // Fails rather than reach whichever cluster the user's own kubeconfig names.
    let kubeconfig = crate::cluster::get().folder.join("kubeconfig");
    try_run(Command::new("kubectl").args(arguments).env("KUBECONFIG", kubeconfig), input)
}

/// Returns the standard output.
#[track_caller]
pub fn kubectl(arguments: &[&str]) -> String {
    try_kubectl(arguments, "").expect_success(&format!("kubectl {}", arguments.join(" ")))
}

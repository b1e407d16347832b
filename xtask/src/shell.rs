//! Running other programs, waiting, locking and showing progress.

use std::fs::{self, File, TryLockError};
use std::io::Write;
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};

const SIGN_OF_LIFE: Duration = Duration::from_secs(30);

/// Ways to run a command to its end. Each fails, naming the command, unless it exits with 0.
pub trait Run {
    /// Shares this process's output.
    fn run(&mut self) -> Result<()>;
    /// Returns the standard output. The standard error shows only in a failure.
    fn read(&mut self) -> Result<String>;
    /// Like `read`, with `input` as the standard input.
    fn feed(&mut self, input: &str) -> Result<String>;
}

impl Run for Command {
    fn run(&mut self) -> Result<()> {
        let status = self.status().with_context(|| cannot_start(self))?;
        ensure!(status.success(), "`{}` failed: {status}", describe(self));
        Ok(())
    }

    fn read(&mut self) -> Result<String> {
        self.feed("")
    }

    fn feed(&mut self, input: &str) -> Result<String> {
        self.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = self.spawn().with_context(|| cannot_start(self))?;
        let stdin = child.stdin.take();
        let output = thread::scope(|scope| {
            // A program that stops reading early explains itself through its exit status.
            scope.spawn(|| stdin.map(|mut stdin| stdin.write_all(input.as_bytes())));
            child.wait_with_output()
        })?;
        let stdout = String::from_utf8_lossy(&output.stdout).into_owned();
        ensure!(
            output.status.success(),
            "`{}` failed: {}\n{}\n{}",
            describe(self),
            output.status,
            tail(&stdout),
            tail(&String::from_utf8_lossy(&output.stderr)),
        );
        Ok(stdout)
    }
}

fn describe(command: &Command) -> String {
    let words = std::iter::once(command.get_program()).chain(command.get_args());
    words.map(|word| word.to_string_lossy()).collect::<Vec<_>>().join(" ")
}

fn cannot_start(command: &Command) -> String {
    format!("cannot start {}", command.get_program().display())
}

/// The last lines of a log.
pub fn tail(text: &str) -> String {
    let lines: Vec<_> = text.lines().collect();
    lines[lines.len().saturating_sub(30)..].join("\n")
}

/// `text` as one shell word.
pub fn quote(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}

/// A command that runs as root, through sudo if need be.
pub fn as_root(program: &str) -> Command {
    // SAFETY: geteuid takes no arguments and cannot fail.
    if unsafe { libc::geteuid() } == 0 {
        return Command::new(program);
    }
    let mut command = Command::new("sudo");
    command.arg(program);
    command
}

/// Announces a piece of work, that it is still going on, and how long it took if that was noticeable.
pub fn step<T>(title: &str, work: impl FnOnce() -> Result<T>) -> Result<T> {
    eprintln!("==> {title}");
    let start = Instant::now();
    let (working, ended) = mpsc::channel::<()>();
    let result = thread::scope(|scope| {
        scope.spawn(move || {
            while ended.recv_timeout(SIGN_OF_LIFE) == Err(RecvTimeoutError::Timeout) {
                eprintln!("    {title}: {} s so far", start.elapsed().as_secs());
            }
        });
        let _working = working;
        work()
    });
    let result = result.with_context(|| title.to_owned())?;
    if start.elapsed().as_secs() >= 2 {
        eprintln!("    {title}: {} s", start.elapsed().as_secs());
    }
    Ok(result)
}

/// Repeats `attempt` until it succeeds; after `seconds`, gives up with its last error.
pub fn retry<T>(seconds: u64, mut attempt: impl FnMut() -> Result<T>) -> Result<T> {
    let deadline = Instant::now() + Duration::from_secs(seconds);
    loop {
        match attempt() {
            Ok(value) => return Ok(value),
            Err(error) if Instant::now() > deadline => bail!("after {seconds} s: {error:#}"),
            Err(_) => thread::sleep(Duration::from_millis(700)),
        }
    }
}

/// Runs `work` on all items at once.
pub fn in_parallel<T: Sync>(items: &[T], work: impl Fn(&T) -> Result<()> + Sync) -> Result<()> {
    thread::scope(|scope| {
        let threads: Vec<_> = items.iter().map(|item| scope.spawn(|| work(item))).collect();
        threads
            .into_iter()
            .try_for_each(|thread| thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    })
}

/// Takes an exclusive lock, held until the file is dropped. The file names its holder.
pub fn lock(path: &Path) -> Result<File> {
    if let Some(folder) = path.parent() {
        fs::create_dir_all(folder)?;
    }
    let mut file = File::options().create(true).append(true).open(path)?;
    match file.try_lock() {
        Ok(()) => {}
        Err(TryLockError::WouldBlock) => {
            eprintln!("==> Waiting for {}", fs::read_to_string(path)?);
            file.lock()?;
        }
        Err(TryLockError::Error(error)) => return Err(error.into()),
    }
    file.set_len(0)?;
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    write!(file, "`xtask {}` in {}", arguments.join(" "), crate::paths::checkout().display())?;
    Ok(file)
}

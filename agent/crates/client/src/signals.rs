//! The ways in which a user asks a command to end.

use std::io;
use std::io::IsTerminal as _;
use std::time::{Duration, Instant};

use futures::future::select_all;
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;
use tokio::signal::unix::{Signal, SignalKind, signal};

/// `timeout` signals its command and then its whole process group, which is still one request to end.
const ECHO: Duration = Duration::from_millis(250);

/// Once this exists, Ctrl-C, SIGTERM and a closed terminal no longer end the process by themselves.
pub struct Interrupts {
    signals: Vec<Signal>,
    last: Option<Instant>,
}

impl Interrupts {
    pub fn catch() -> io::Result<Self> {
        // Under `nohup` there is no terminal to lose, and the signal must stay ignored.
        let hangup: Option<SignalKind> = io::stderr().is_terminal().then(SignalKind::hangup);
        let kinds = [SignalKind::interrupt(), SignalKind::terminate()].into_iter().chain(hangup);
        Ok(Self { signals: kinds.map(signal).collect::<io::Result<_>>()?, last: None })
    }

    pub async fn next(&mut self) {
        loop {
            select_all(self.signals.iter_mut().map(|signal| Box::pin(signal.recv()))).await;
            if self.last.is_none_or(|last| last.elapsed() > ECHO) {
                self.last = Some(Instant::now());
                return;
            }
        }
    }
}

/// Resolves when standard output is a pipe whose reader has gone, even while there is nothing to write.
pub async fn reader_gone() {
    // SAFETY: standard output stays open for the life of the process.
    let watched = unsafe { AsyncFd::register_with_interest(io::stdout(), Interest::ERROR) };
    match watched {
        Ok(stdout) if stdout.ready(Interest::ERROR).await.is_ok() => {}
        // A file, which cannot be watched and has no reader to lose.
        _ => std::future::pending().await,
    }
}

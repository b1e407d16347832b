//! The ways in which a user asks a command to end.

use std::io;

use tokio::io::Interest;
use tokio::io::unix::AsyncFd;
use tokio::signal::unix::{Signal, SignalKind, signal};

/// Once this exists, Ctrl-C, SIGTERM and a closed terminal no longer end the process by themselves.
pub struct Interrupts([Signal; 3]);

impl Interrupts {
    pub fn catch() -> io::Result<Self> {
        Ok(Self([signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?, signal(hangup())?]))
    }

    pub async fn next(&mut self) {
        let [interrupt, terminate, hangup] = &mut self.0;
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
            _ = hangup.recv() => {}
        }
    }
}

/// Under `nohup` there is no terminal to lose, and the signal must stay ignored.
fn hangup() -> SignalKind {
    use std::io::IsTerminal as _;
    if io::stderr().is_terminal() { SignalKind::hangup() } else { SignalKind::terminate() }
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

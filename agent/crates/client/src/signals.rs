//! The ways in which a user asks a command to end.

use std::io;
use std::time::{Duration, Instant};

pub use system::reader_gone;

/// `timeout` signals its command and then its whole process group, which is still one request to end.
const ECHO: Duration = Duration::from_millis(250);

/// Once this exists, Ctrl-C, SIGTERM and a closed terminal no longer end the process by themselves.
pub struct Interrupts {
    signals: system::Signals,
    last: Option<Instant>,
}

impl Interrupts {
    /// Needs a tokio runtime.
    pub fn catch() -> io::Result<Self> {
        Ok(Self { signals: system::Signals::catch()?, last: None })
    }

    /// Waits for the next request to end.
    pub async fn next(&mut self) {
        loop {
            self.signals.next().await;
            if self.last.is_none_or(|last| last.elapsed() > ECHO) {
                self.last = Some(Instant::now());
                return;
            }
        }
    }
}

#[cfg(unix)]
mod system {
    use std::io::{self, IsTerminal as _};

    use futures::future::select_all;
    use tokio::io::Interest;
    use tokio::io::unix::AsyncFd;
    use tokio::signal::unix::{Signal, SignalKind, signal};

    pub struct Signals(Vec<Signal>);

    impl Signals {
        pub fn catch() -> io::Result<Self> {
            // Under `nohup` there is no terminal to lose, and the signal must stay ignored.
            let hangup: Option<SignalKind> = io::stderr().is_terminal().then(SignalKind::hangup);
            let kinds = [SignalKind::interrupt(), SignalKind::terminate()].into_iter().chain(hangup);
            kinds.map(signal).collect::<io::Result<_>>().map(Self)
        }

        pub async fn next(&mut self) {
            select_all(self.0.iter_mut().map(|signal| Box::pin(signal.recv()))).await;
        }
    }

    /// Resolves when standard output is a pipe whose reader has gone, even while there is nothing to write.
    pub async fn reader_gone() {
        // SAFETY: standard output stays open for the life of the process.
        let watched = unsafe { AsyncFd::register_with_interest(io::stdout(), Interest::ERROR) };
        match watched {
            Ok(stdout) if stdout.ready(Interest::ERROR).await.is_ok() => {}
            // A file cannot be watched, and has no reader to lose.
            _ => std::future::pending().await,
        }
    }
}

#[cfg(windows)]
mod system {
    use std::io;

    use tokio::signal::windows::{CtrlBreak, CtrlC, CtrlClose, ctrl_break, ctrl_c, ctrl_close};

    pub struct Signals(CtrlC, CtrlBreak, CtrlClose);

    impl Signals {
        pub fn catch() -> io::Result<Self> {
            Ok(Self(ctrl_c()?, ctrl_break()?, ctrl_close()?))
        }

        pub async fn next(&mut self) {
            tokio::select! {
                _ = self.0.recv() => {}
                _ = self.1.recv() => {}
                _ = self.2.recv() => {}
            }
        }
    }

    /// Never resolves: Windows tells of a pipe's end only when it is written to.
    pub async fn reader_gone() {
        std::future::pending().await
    }
}

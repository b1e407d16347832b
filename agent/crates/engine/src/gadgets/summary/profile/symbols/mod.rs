//! Finds function names for addresses. A container's files are untrusted: they may be malformed or huge, lie behind
//! links, or be on a file system that never answers. They are therefore read in bounded pieces, and on another thread,
//! so that the run can go on if that thread gets stuck.

mod cpp;
pub(crate) mod demangle;
pub(crate) mod elf;
mod files;
mod go;
mod kernel;
pub(crate) mod process;
mod resolver;
#[cfg(any(test, feature = "fuzzing"))]
pub(crate) mod samples;

use std::path::PathBuf;
use std::sync::mpsc::{Receiver, RecvTimeoutError, SyncSender, sync_channel};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use anyhow::{Context as _, ensure};
pub use kernel::KernelSymbols;
use resolver::Resolver;
use tracelet_core::containers::Container;
use tracelet_records::summary::Image;

pub const UNKNOWN: &str = "[unknown]";
/// How long the run waits for names before it goes on without.
const PATIENCE: Duration = Duration::from_secs(10);
/// How often an idle thread looks for files to close.
const SWEEP_PERIOD: Duration = Duration::from_secs(5);
/// A thread that is stuck in a read outlives its run.
const MAX_THREADS: usize = 128;

/// Each thread holds a clone.
static THREADS: LazyLock<Arc<()>> = LazyLock::new(Arc::default);

/// One user stack.
pub struct Request {
    pub container: Arc<Container>,
    pub image: Image,
    /// The path of the process's program, from the container's root.
    pub program: Option<PathBuf>,
    pub addresses: Vec<u64>,
}

type Names = Vec<Vec<Arc<str>>>;

enum Job {
    Name(Vec<Request>),
    Close(String),
}

pub struct UserSymbols {
    jobs: SyncSender<Job>,
    answers: Receiver<Names>,
    /// Whether an answer that was given up on is still to come.
    is_behind: bool,
    has_stalled: bool,
}

impl UserSymbols {
    pub fn start() -> anyhow::Result<Self> {
        let ticket = Arc::clone(&THREADS);
        ensure!(Arc::strong_count(&ticket) <= MAX_THREADS, "too many profiles are still reading containers' files");
        let (jobs, queue) = sync_channel(256);
        let (answer, answers) = sync_channel(1);
        let work = move || {
            serve(&queue, &answer);
            drop(ticket);
            crate::kernel::release_free_memory();
        };
        std::thread::Builder::new().name("symbols".into()).spawn(work).context("starting a thread")?;
        Ok(Self { jobs, answers, is_behind: false, has_stalled: false })
    }

    /// A name for each address of each request.
    pub fn name(&mut self, requests: Vec<Request>) -> Names {
        let depths: Vec<usize> = requests.iter().map(|request| request.addresses.len()).collect();
        let named = depths.iter().any(|&depth| depth > 0).then(|| self.ask(requests, PATIENCE));
        self.has_stalled |= matches!(named, Some(None));
        named.flatten().unwrap_or_else(|| depths.into_iter().map(|depth| vec![UNKNOWN.into(); depth]).collect())
    }

    fn ask(&mut self, requests: Vec<Request>, patience: Duration) -> Option<Names> {
        if self.is_behind {
            self.answers.try_recv().ok()?;
            self.is_behind = false;
        }
        self.jobs.try_send(Job::Name(requests)).ok()?;
        let answer = self.answers.recv_timeout(patience).ok();
        self.is_behind = answer.is_none();
        answer
    }

    pub fn has_stalled(&self) -> bool {
        self.has_stalled
    }

    /// An open file would keep the container's volumes in use.
    pub fn close_files_of(&self, container_id: &str) {
        // If the queue is full, they are closed once they have been idle.
        let _ = self.jobs.try_send(Job::Close(container_id.into()));
    }
}

fn serve(jobs: &Receiver<Job>, answers: &SyncSender<Names>) {
    let mut resolver = Resolver::default();
    loop {
        match jobs.recv_timeout(SWEEP_PERIOD) {
            // If the run has ended, the channel of jobs is closed too, which ends this thread.
            Ok(Job::Name(requests)) => drop(answers.send(resolver.name(&requests))),
            Ok(Job::Close(container_id)) => resolver.close_files_of(&container_id),
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => return,
        }
        resolver.forget_idle();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_late_answer_is_not_waited_for_again_nor_taken_for_the_next_one() {
        let ((jobs, queue), (answer, answers)) = (sync_channel(9), sync_channel(9));
        let mut symbols = UserSymbols { jobs, answers, is_behind: false, has_stalled: false };
        assert_eq!(symbols.ask(Vec::new(), Duration::ZERO), None);
        let request = Request { container: Arc::default(), image: Image::default(), program: None, addresses: vec![1] };
        assert_eq!(symbols.name(vec![request]), [[UNKNOWN.into()]]);
        assert!(symbols.has_stalled() && queue.try_iter().count() == 1);
        for name in ["late", "next"] {
            answer.send(vec![vec![name.into()]]).unwrap();
        }
        assert_eq!(symbols.ask(Vec::new(), PATIENCE), Some(vec![vec!["next".into()]]));
    }
}

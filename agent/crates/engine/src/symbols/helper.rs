//! A thread that reads containers' files. A file system may never answer, and a run must then go on without it.

use std::io;
use std::os::unix::thread::JoinHandleExt as _;
use std::sync::mpsc::{Receiver, RecvTimeoutError, SyncSender, TryRecvError, sync_channel};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use anyhow::{Context as _, ensure};

/// How long a run waits for an answer, and how many times over while the thread is still at work, as on a crowded node.
const PATIENCE: Duration = Duration::from_secs(10);
const ROUNDS: usize = 6;
/// How often an idle thread tidies up.
const SWEEP_PERIOD: Duration = Duration::from_secs(5);
/// A thread that is stuck in a read outlives its run.
const MAX_THREADS: usize = 128;
const QUEUED_JOBS: usize = 256;

/// Each thread holds a clone.
static THREADS: LazyLock<Arc<()>> = LazyLock::new(Arc::default);

type Job<State> = Box<dyn FnOnce(&mut State) + Send>;

pub struct Helper<State> {
    jobs: SyncSender<Job<State>>,
    /// Counts the time for which the thread has run.
    clock: libc::clockid_t,
    patience: Duration,
    /// Closes when the job ends that was given up on.
    overdue: Option<Receiver<()>>,
    has_stalled: bool,
}

impl<State: Default + 'static> Helper<State> {
    /// The thread calls `sweep` after each job, and now and then without one.
    pub fn start(name: &str, sweep: fn(&mut State)) -> anyhow::Result<Self> {
        let ticket: Arc<()> = Arc::clone(&THREADS);
        ensure!(Arc::strong_count(&ticket) <= MAX_THREADS, "too many Traces are still reading containers' files");
        let (jobs, queue) = sync_channel::<Job<State>>(QUEUED_JOBS);
        let work = move || {
            let mut state = State::default();
            loop {
                match queue.recv_timeout(SWEEP_PERIOD) {
                    Ok(job) => job(&mut state),
                    Err(RecvTimeoutError::Timeout) => {}
                    Err(RecvTimeoutError::Disconnected) => break,
                }
                sweep(&mut state);
            }
            drop((state, ticket));
            crate::kernel::release_free_memory();
        };
        let thread = std::thread::Builder::new().name(name.into()).spawn(work).context("starting a thread")?;
        let mut clock: libc::clockid_t = 0;
        // SAFETY: the thread is neither joined nor detached yet, and `clock` is valid for writing.
        let error: i32 = unsafe { libc::pthread_getcpuclockid(thread.as_pthread_t(), &raw mut clock) };
        ensure!(error == 0, "finding a thread's clock: {}", io::Error::from_raw_os_error(error));
        Ok(Self { jobs, clock, patience: PATIENCE, overdue: None, has_stalled: false })
    }

    /// `None` if the answer is late, and at once for as long as a late one has not come.
    pub fn ask<T: Send + 'static>(&mut self, job: impl FnOnce(&mut State) -> T + Send + 'static) -> Option<T> {
        if self.overdue.as_ref().is_some_and(|ended| ended.try_recv() == Err(TryRecvError::Empty)) {
            return None;
        }
        let ((reply, answer), (running, ended)) = (sync_channel(1), sync_channel(0));
        self.tell(move |state| drop((reply.send(job(state)), running)));
        let answer: Option<T> = self.wait_for(&answer);
        self.overdue = answer.is_none().then_some(ended);
        self.has_stalled |= answer.is_none();
        answer
    }

    fn wait_for<T>(&self, answer: &Receiver<T>) -> Option<T> {
        for _ in 0..ROUNDS {
            // The thread always runs a little before it gets stuck, so only the second half counts.
            let wait = || answer.recv_timeout(self.patience / 2).ok();
            let (early, before) = (wait(), self.time_run());
            match early.or_else(wait) {
                None if self.time_run() > before => {}
                outcome => return outcome,
            }
        }
        None
    }

    fn time_run(&self) -> (i64, i64) {
        let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
        // SAFETY: `time` is valid for writing. It stays as it is if the thread has ended.
        unsafe { libc::clock_gettime(self.clock, &raw mut time) };
        (time.tv_sec, time.tv_nsec)
    }

    /// The job is dropped if the queue is full.
    pub fn tell(&self, job: impl FnOnce(&mut State) + Send + 'static) {
        let _ = self.jobs.try_send(Box::new(job));
    }

    pub fn has_stalled(&self) -> bool {
        self.has_stalled
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stuck_thread_is_given_up_on_and_used_again_once_it_has_answered() {
        let mut helper = Helper::<u32>::start("test", |_| {}).unwrap();
        let (release, stuck) = sync_channel::<()>(0);
        helper.patience = Duration::ZERO;
        assert_eq!(helper.ask(move |_| stuck.recv()), None);
        helper.patience = Duration::from_secs(600);
        assert_eq!((helper.ask(|state| *state), helper.has_stalled()), (None, true));
        drop(release);
        assert!(helper.overdue.as_ref().unwrap().recv().is_err());
        assert_eq!(helper.ask(|state| *state + 7), Some(7));
    }

    #[test]
    fn a_thread_that_is_only_slow_is_waited_for() {
        let mut helper = Helper::<u32>::start("test", |_| {}).unwrap();
        helper.patience = Duration::from_secs(2);
        let began = std::time::Instant::now();
        assert_eq!(helper.ask(move |_| while began.elapsed() < Duration::from_millis(2200) {}), Some(()));
    }
}

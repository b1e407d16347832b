//! What a run's thread waits on: its rings, its commands and the census.

use std::mem::MaybeUninit;
use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};
use std::time::Duration;

use rustix::event::{EventfdFlags, Timespec, epoll, eventfd};
use rustix::fd::{AsFd as _, BorrowedFd, OwnedFd};
use rustix::io::Errno;
use tokio::sync::watch;

/// Ends a [`Poller`]'s wait from another thread. It is never read: the poller is edge-triggered, so each write counts.
pub struct Wakeup(OwnedFd);

impl Wakeup {
    pub fn new() -> Result<Arc<Self>, Errno> {
        Ok(Arc::new(Self(eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?)))
    }
}

impl Wake for Wakeup {
    fn wake(self: Arc<Self>) {
        // This fails only when the counter is full, which would take centuries.
        let _ = rustix::io::write(&self.0, &1_u64.to_ne_bytes());
    }
}

pub struct Poller {
    epoll: OwnedFd,
    waker: Waker,
}

impl Poller {
    /// A ring is readable whenever it holds anything. With edge triggering, the probe decides when the thread wakes.
    pub fn new(rings: &[BorrowedFd<'_>], wakeup: &Arc<Wakeup>) -> Result<Self, Errno> {
        let poller: OwnedFd = epoll::create(epoll::CreateFlags::CLOEXEC)?;
        for source in rings.iter().copied().chain([wakeup.0.as_fd()]) {
            epoll::add(&poller, source, epoll::EventData::new_u64(0), epoll::EventFlags::IN | epoll::EventFlags::ET)?;
        }
        Ok(Self { epoll: poller, waker: Arc::clone(wakeup).into() })
    }

    pub fn wait(&self, longest: Duration) -> anyhow::Result<()> {
        let mut events = [MaybeUninit::uninit(); 3];
        match epoll::wait(&self.epoll, &mut events, Some(&Timespec::try_from(longest)?)) {
            Ok(_) | Err(Errno::INTR) => Ok(()),
            Err(error) => Err(error.into()),
        }
    }

    /// Like [`Self::wait`], but it also ends once `watched` has a value that it has not seen.
    pub fn wait_watching<T>(&self, longest: Duration, watched: &watch::Receiver<T>) -> anyhow::Result<()> {
        let mut watched: watch::Receiver<T> = watched.clone();
        // The future keeps the waker registered for as long as it lives.
        let mut changed = pin!(watched.changed());
        match changed.as_mut().poll(&mut Context::from_waker(&self.waker)) {
            Poll::Ready(Ok(())) => Ok(()),
            Poll::Ready(Err(_)) | Poll::Pending => self.wait(longest),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;
    use std::thread;

    use super::*;

    #[test]
    fn a_new_value_ends_the_wait_whether_it_comes_before_or_during_it() {
        let (sender, mut watched) = watch::channel(0);
        let (seen, answers) = mpsc::channel();
        sender.send_replace(1);
        thread::spawn(move || {
            let poller = Poller::new(&[], &Wakeup::new().unwrap()).unwrap();
            while poller.wait_watching(Duration::from_secs(86_400), &watched).is_ok() && watched.has_changed().is_ok() {
                let _ = seen.send(*watched.borrow_and_update());
            }
        });
        for value in 1..200 {
            while answers.recv_timeout(Duration::from_secs(60)).unwrap() != value {}
            sender.send_replace(value + 1);
        }
    }
}

//! Recent answers by address, bounded in number and age.

use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::Arc;
use std::task::Poll;
use std::time::{Duration, Instant};

use tracelet_engine::tracer::Peer;

const ENTRIES: usize = 2048;
/// Short, since an address passes from one pod to the next.
const ANSWER_LIFE: Duration = Duration::from_secs(15);
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(5);

struct Entry {
    answer: Poll<Option<Arc<Peer>>>,
    /// `None` while it is being looked up.
    expires: Option<Instant>,
}

impl Entry {
    fn holds_at(&self, now: Instant) -> bool {
        self.expires.is_none_or(|expires| now < expires)
    }
}

#[derive(Default)]
pub struct Cache {
    entries: HashMap<IpAddr, Entry>,
    last_sweep: Option<Instant>,
}

impl Cache {
    /// `look_up` is called for an address that needs it, and says whether the look-up has begun.
    pub fn get(&mut self, address: IpAddr, now: Instant, look_up: impl FnOnce() -> bool) -> Poll<Option<Arc<Peer>>> {
        if let Some(entry) = self.entries.get(&address).filter(|entry| entry.holds_at(now)) {
            return entry.answer.clone();
        }
        if self.last_sweep.is_none_or(|last| now >= last + PAUSE_AFTER_FAILURE) {
            self.entries.retain(|_, entry| entry.holds_at(now));
            self.last_sweep = Some(now);
        }
        if self.entries.len() < ENTRIES && look_up() {
            self.entries.insert(address, Entry { answer: Poll::Pending, expires: None });
        }
        Poll::Pending
    }

    pub fn answer(&mut self, address: IpAddr, peer: Option<Arc<Peer>>, now: Instant) {
        self.entries.insert(address, Entry { answer: Poll::Ready(peer), expires: Some(now + ANSWER_LIFE) });
    }

    /// A failure is no answer: the address stays pending, and is tried again after a pause.
    pub fn fail(&mut self, address: IpAddr, now: Instant) {
        self.entries.insert(address, Entry { answer: Poll::Pending, expires: Some(now + PAUSE_AFTER_FAILURE) });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The answer, and whether a look-up began.
    fn ask(cache: &mut Cache, address: u32, now: Instant) -> (Poll<Option<Arc<Peer>>>, bool) {
        let mut began = false;
        let answer = cache.get(IpAddr::V4(address.into()), now, || {
            began = true;
            true
        });
        (answer, began)
    }

    #[test]
    fn an_address_is_looked_up_once_until_its_answer_or_failure_expires() {
        let (mut cache, now, address) = (Cache::default(), Instant::now(), IpAddr::V4(1.into()));
        assert_eq!([ask(&mut cache, 1, now), ask(&mut cache, 1, now)], [(Poll::Pending, true), (Poll::Pending, false)]);
        cache.answer(address, None, now);
        assert_eq!(ask(&mut cache, 1, now), (Poll::Ready(None), false));
        assert_eq!(ask(&mut cache, 1, now + ANSWER_LIFE), (Poll::Pending, true));
        cache.fail(address, now);
        assert_eq!(ask(&mut cache, 1, now), (Poll::Pending, false));
        assert_eq!(ask(&mut cache, 1, now + PAUSE_AFTER_FAILURE), (Poll::Pending, true));
    }

    #[test]
    fn a_full_cache_takes_no_more_until_answers_expire() {
        let (mut cache, now) = (Cache::default(), Instant::now());
        assert_eq!((0..5000).filter(|address| ask(&mut cache, *address, now).1).count(), ENTRIES);
        cache.answer(IpAddr::V4(0.into()), None, now);
        assert!(ask(&mut cache, 5000, now + ANSWER_LIFE).1);
    }
}

//! Lets the node's Traces load their probes one at a time, with the namespaces taking turns.
//!
//! A Trace first waits for the others of its namespace, and only then joins the node's queue. That queue therefore
//! holds one Trace of each namespace, and a start waits for at most one start of every other namespace.

use std::collections::HashMap;
use std::pin::{Pin, pin};
use std::sync::{Arc, Weak};
use std::time::Duration;

use futures::FutureExt as _;
use futures::future::MaybeDone;
use tokio::sync::{Mutex, OwnedMutexGuard};

/// A start that hangs, such as on a dead disk, holds up the others for this long.
const LONGEST_TURN: Duration = Duration::from_secs(15);

#[derive(Default)]
pub struct StartQueue {
    /// Tokio's locks are granted in the order in which they were asked for.
    node: Arc<Mutex<()>>,
    /// Only the namespaces that have a ticket.
    namespaces: parking_lot::Mutex<HashMap<String, Weak<Mutex<()>>>>,
}

/// The node's lock is released first, so that a waiting namespace goes before the next Trace of this one.
type Turn = (OwnedMutexGuard<()>, OwnedMutexGuard<()>);

/// A place in the queue, and then the turn itself. Dropping it gives up either.
pub struct Ticket(MaybeDone<Pin<Box<dyn Future<Output = Turn> + Send + Sync>>>);

impl StartQueue {
    pub fn join(&self, namespace: &str) -> Ticket {
        let mut namespaces = self.namespaces.lock();
        namespaces.retain(|_, lock| lock.strong_count() > 0);
        let own: Arc<Mutex<()>> = namespaces.get(namespace).and_then(Weak::upgrade).unwrap_or_default();
        namespaces.insert(namespace.into(), Arc::downgrade(&own));
        let node: Arc<Mutex<()>> = Arc::clone(&self.node);
        let turn = async move {
            let within_namespace = own.lock_owned().await;
            (node.lock_owned().await, within_namespace)
        };
        Ticket(MaybeDone::Future(Box::pin(turn)))
    }
}

impl Ticket {
    pub fn has_turn(&mut self) -> bool {
        self.turn().now_or_never().is_some()
    }

    /// Waits for the turn. A ticket moves up only while this is awaited, and keeps its place if that is cancelled.
    pub async fn turn(&mut self) {
        (&mut self.0).await;
    }
}

/// Keeps the turn, if there is one, for as long as `start` takes.
pub async fn during_turn<T>(ticket: Option<Ticket>, start: impl Future<Output = T>) -> T {
    let mut start = pin!(start);
    if let Ok(outcome) = tokio::time::timeout(LONGEST_TURN, &mut start).await {
        return outcome;
    }
    drop(ticket);
    start.await
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each name's first letter is its namespace.
    fn order_of(names: &[&'static str], cancelled: &str) -> Vec<&'static str> {
        let queue = StartQueue::default();
        let mut waiting = Vec::from_iter(names.iter().map(|&name| (name, queue.join(&name[..1]))));
        waiting.iter_mut().for_each(|(_, ticket)| _ = ticket.has_turn());
        waiting.retain(|(name, _)| *name != cancelled);
        let mut order = Vec::new();
        while !waiting.is_empty() {
            let served = Vec::from_iter(waiting.extract_if(.., |(_, ticket)| ticket.has_turn()));
            assert_eq!(served.len(), 1, "after {order:?}");
            order.push(served[0].0);
        }
        drop(queue.join("last"));
        assert_eq!(queue.namespaces.lock().len(), 1);
        order
    }

    #[test]
    fn namespaces_take_turns_however_many_starts_one_has_waiting() {
        assert_eq!(
            order_of(&["a1", "a2", "a3", "a4", "b1", "b2", "c1"], ""),
            ["a1", "b1", "c1", "a2", "b2", "a3", "a4"]
        );
    }

    #[test]
    fn a_dropped_ticket_holds_up_nobody() {
        assert_eq!(order_of(&["a1", "a2", "b1", "b2"], "a1"), ["b1", "a2", "b2"]);
        assert_eq!(order_of(&["a1", "a2", "b1", "b2"], "b1"), ["a1", "b2", "a2"]);
    }
}

//! All connections of a run, in bounded memory, and which TLS session runs on which.

use std::collections::hash_map::Entry;

use rustc_hash::{FxHashMap, FxHashSet};
use tracelet_records::network::Ends;
use tracelet_records::requests::{CONNECTIONS, Mute, SESSION, Segment, flag};

use super::connection::Connection;
use super::events::Events;
use super::unread::Unread;
use crate::gadgets::network::SECOND;
use crate::output::{Output, Source};
use crate::protocols::Standing;

pub const MEMORY_BYTES: usize = 32 << 20;
/// What the table itself takes for each.
const ENTRY_BYTES: usize = 128;
/// Twice this many closed connections are remembered at most, so that their late segments begin no new ones.
const CLOSED: usize = 4096;
/// How long a connection has to show a session or a request before it is named in a warning.
const GRACE: u64 = 3 * SECOND;
/// How long one is kept without a segment: if one side has ended, and otherwise.
const HALF_CLOSED_IDLE: u64 = 60 * SECOND;
const IDLE: u64 = 3600 * SECOND;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Key {
    /// The cgroup stands for the network namespace, which an incoming segment does not have.
    Socket(u64, Ends),
    Session(u64),
}

impl Key {
    fn of_socket(cgroup: u64, ends: Ends) -> Self {
        Self::Socket(cgroup, Ends { namespace: 0, ..ends })
    }
}

#[derive(Default)]
pub struct Table {
    pub events: Events,
    connections: FxHashMap<Key, Box<Connection>>,
    /// By the key of their sockets.
    sessions: FxHashMap<Key, u64>,
    /// The newer first.
    closed: [FxHashSet<Key>; 2],
    memory: usize,
    /// Of the connections that have gone.
    unread: Unread,
    has_new_unread: bool,
    evicted: u64,
    /// How many records the probe has lost.
    lost: u64,
}

impl Table {
    pub fn new(events: Events) -> Self {
        Self { events, ..Self::default() }
    }

    #[cfg(any(test, feature = "fuzzing"))]
    pub fn memory(&self) -> usize {
        self.memory
    }

    /// Gives what the probe should leave out from now on.
    pub fn add(
        &mut self,
        source: &Source,
        segment: &Segment,
        bytes: &[u8],
        output: &mut Output,
    ) -> Option<(u64, Mute)> {
        let (has, now) = (|flag: u32| segment.flags & flag != 0, segment.header.time);
        let socket = Key::of_socket(segment.header.cgroup, segment.ends);
        let key: Key = if segment.id & SESSION == 0 { socket } else { Key::Session(segment.id) };
        self.lost = self.lost.max(segment.lost);
        if has(flag::FIRST) && segment.length > 0 {
            self.begin_anew(key, segment, output);
        }
        if key != socket {
            self.bind(source, segment, output);
        }
        let is_abrupt: bool = has(flag::CLOSED | flag::RESET);
        let connection: &mut Connection = match self.connections.entry(key) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(room) if segment.length > 0 && !self.closed.iter().any(|closed| closed.contains(&key)) => {
                let has_session: bool = self.sessions.contains_key(&key);
                room.insert(Box::new(Connection::new(source, segment).with_session(has_session)))
            }
            // Its session may be known all the same.
            Entry::Vacant(_) if is_abrupt => {
                self.close_session_on(socket, segment, output);
                return None;
            }
            Entry::Vacant(_) => return None,
        };
        connection.add(segment, bytes, self.events.payload_bytes, self.lost);
        connection.report(&mut self.events, output);
        let (mute, memory) = (connection.mute(now), connection.measure() + ENTRY_BYTES);
        self.memory = self.memory + memory - std::mem::replace(&mut connection.memory, memory);
        if is_abrupt || connection.ordered.ended() == 2 {
            self.remove(key, error_of(segment), now, output);
            if key == socket {
                self.remember_closed(key);
                self.close_session_on(socket, segment, output);
            }
            return None;
        }
        if self.memory > MEMORY_BYTES || self.connections.len() > CONNECTIONS as usize {
            self.evict(now, output);
        }
        mute
    }

    /// The same ports serve a new connection, unless this is its first segment again.
    fn begin_anew(&mut self, key: Key, segment: &Segment, output: &mut Output) {
        self.closed.iter_mut().for_each(|closed| _ = closed.remove(&key));
        if self.connections.get(&key).is_some_and(|known| known.first_position.abs_diff(segment.position) > 1 << 16) {
            self.remove(key, "closed", segment.header.time, output);
        }
    }

    fn remember_closed(&mut self, key: Key) {
        if self.closed[0].len() >= CLOSED {
            self.closed = [FxHashSet::default(), std::mem::take(&mut self.closed[0])];
        }
        self.closed[0].insert(key);
    }

    /// Takes up the socket that a session's segment names.
    fn bind(&mut self, source: &Source, segment: &Segment, output: &mut Output) {
        let (key, socket) = (Key::Session(segment.id), Key::of_socket(segment.header.cgroup, segment.ends));
        if self.connections.get(&key).is_some_and(|known| known.party.ends == segment.ends) {
            return;
        }
        // A Go session's memory serves the next, whose first segments may still name the last one's socket.
        if let Some((_, error)) = self.connections.get(&key).and_then(|known| known.socket_end) {
            self.remove(key, error, segment.header.time, output);
        }
        let is_plain: bool = self.connections.get(&socket).is_some_and(|it| it.standing() == Standing::Understood);
        let is_taken: bool = self.sessions.get(&socket).is_some_and(|other| *other != segment.id);
        let is_refuted: bool = segment.flags & flag::GUESSED != 0 && (is_plain || is_taken);
        let unbound = || Box::new(Connection::new(source, &Segment { ends: Ends::default(), ..*segment }));
        let session: &mut Connection = self.connections.entry(key).or_insert_with(unbound);
        if is_refuted || segment.ends.remote_port == 0 {
            return;
        }
        let earlier = Key::of_socket(session.party.cgroup, std::mem::replace(&mut session.party.ends, segment.ends));
        session.party.peer = None;
        self.unbind(earlier, segment.id);
        self.sessions.insert(socket, segment.id);
        self.connections.get_mut(&socket).into_iter().for_each(|connection| connection.has_session = true);
    }

    fn unbind(&mut self, socket: Key, session: u64) {
        if self.sessions.get(&socket) == Some(&session) {
            self.sessions.remove(&socket);
        }
    }

    /// Plaintext lags behind packets, so only what the process itself does to the socket ends its session at once.
    fn close_session_on(&mut self, socket: Key, segment: &Segment, output: &mut Output) {
        let Some(key) = self.sessions.get(&socket).copied().map(Key::Session) else { return };
        if segment.flags & flag::INCOMING == 0 && segment.flags & (flag::CLOSED | flag::RESET) != 0 {
            self.remove(key, "closed", segment.header.time, output);
        } else if let Some(session) = self.connections.get_mut(&key) {
            session.socket_end = Some((segment.header.time, error_of(segment)));
        }
    }

    /// For a segment from while a file was being probed, so that its session may have had only some of the probes. Unless
    /// `is_any_file`, a session that was known before is of another file.
    pub fn add_doubtful(
        &mut self,
        source: &Source,
        segment: &Segment,
        bytes: &[u8],
        is_any_file: bool,
        output: &mut Output,
    ) {
        match self.connections.get_mut(&Key::Session(segment.id)) {
            Some(connection) if is_any_file => {
                (0..2).for_each(|direction| connection.ordered.conversation.lose(direction));
                connection.report(&mut self.events, output);
            }
            Some(_) => drop(self.add(source, segment, bytes, output)),
            None => {}
        }
    }

    /// `error` is for the requests that still wait.
    fn remove(&mut self, key: Key, error: &'static str, now: u64, output: &mut Output) {
        let Some(mut connection) = self.connections.remove(&key) else { return };
        self.memory -= connection.memory;
        connection.ordered.give_up_gaps(u64::MAX);
        connection.allow_for_losses(self.lost);
        connection.ordered.conversation.close(error, now);
        connection.report(&mut self.events, output);
        // A hello that was never answered hides no request.
        if error.is_empty() || connection.standing() != Standing::Encrypted || !connection.ordered.is_one_sided() {
            self.has_new_unread |= self.unread.note(&connection);
        }
        if let Key::Session(id) = key {
            self.unbind(Key::of_socket(connection.party.cgroup, connection.party.ends), id);
        }
    }

    /// `error_if_due` picks the connections.
    fn remove_all(
        &mut self,
        error_if_due: impl Fn(&Connection) -> Option<&'static str>,
        now: u64,
        output: &mut Output,
    ) {
        let due = self.connections.iter().filter_map(|(key, connection)| Some((*key, error_if_due(connection)?)));
        Vec::from_iter(due).into_iter().for_each(|(key, error)| self.remove(key, error, now, output));
    }

    /// Makes room for an eighth more. The largest go first, and among equals those that have been idle longest.
    fn evict(&mut self, now: u64, output: &mut Output) {
        let rank =
            |it: &Connection| (std::cmp::Reverse(it.memory >> 16), !it.ordered.conversation.is_idle(), it.active);
        let mut ranked: Vec<_> = self.connections.iter().map(|(key, connection)| (rank(connection), *key)).collect();
        ranked.sort_unstable_by_key(|(rank, _)| *rank);
        for (_, key) in ranked {
            if self.memory <= MEMORY_BYTES / 8 * 7 && self.connections.len() <= CONNECTIONS as usize / 8 * 7 {
                break;
            }
            // Their responses may still come, so its requests are not reported as unanswered.
            self.connections.get_mut(&key).into_iter().for_each(|it| it.ordered.conversation.lose(0));
            self.remove(key, "", now, output);
            self.evicted += 1;
        }
        let text = format!(
            "{} connections were forgotten for want of room, and are read again from mid-connection",
            self.evicted
        );
        output.warn("evicted", text);
    }

    /// Call it about once a second. It says whether an encrypted connection has no session.
    pub fn sweep(&mut self, timeout: u64, now: u64, output: &mut Output) -> bool {
        self.lost = self.lost.max(self.events.lost_records(output));
        let age = |time: u64| now.saturating_sub(time);
        let longest_idle = |it: &Connection| timeout.max(if it.ordered.ended() > 0 { HALF_CLOSED_IDLE } else { IDLE });
        let error_if_over = |it: &Connection| match it.socket_end {
            Some((time, error)) if age(time.max(it.active)) >= SECOND => Some(error),
            _ => (age(it.active) > longest_idle(it)).then_some("timeout"),
        };
        self.remove_all(error_if_over, now, output);
        let (mut unread, mut lacks_session): (Unread, bool) =
            (self.unread.clone(), std::mem::take(&mut self.has_new_unread));
        for connection in self.connections.values_mut() {
            connection.ordered.give_up_gaps(now);
            if connection.ordered.conversation.waiting_since().is_some_and(|since| age(since) >= timeout) {
                connection.allow_for_losses(self.lost);
            }
            if !connection.ordered.conversation.is_idle() {
                connection.ordered.conversation.expire(timeout, now);
            }
            connection.report(&mut self.events, output);
            if age(connection.began) >= GRACE {
                lacks_session |= unread.note(connection) && age(connection.began) < 2 * GRACE;
            }
        }
        unread.warn(output);
        self.events.warn(output);
        lacks_session
    }

    /// `error` is empty for a container that goes on unseen.
    pub fn remove_container(&mut self, source: &Source, error: &'static str, now: u64, output: &mut Output) {
        self.remove_all(|it| (it.party.source.container().id == source.container().id).then_some(error), now, output);
    }

    pub fn finish(&mut self, now: u64, output: &mut Output) {
        self.lost = self.lost.max(self.events.lost_records(output));
        self.remove_all(|_| Some(""), now, output);
        self.unread.warn(output);
        self.events.warn(output);
    }
}

/// For the segment that ends a connection.
fn error_of(segment: &Segment) -> &'static str {
    if segment.flags & flag::RESET == 0 { "closed" } else { "reset" }
}

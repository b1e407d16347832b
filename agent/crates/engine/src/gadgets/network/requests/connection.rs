//! One TCP connection or TLS session.

use tracelet_records::requests::{Mute, SESSION, Segment, flag};

use super::events::{Events, Party};
use super::ordering::Ordered;
use crate::gadgets::network::SECOND;
use crate::output::{Output, Source};
use crate::protocols::Standing;

/// The probe is told to pass over the rest of a body from this length on, and at most the second length at one time.
const LONG_BODY: u64 = 256 << 10;
const LONGEST_MUTE: u64 = 1 << 30;
/// A connection of no known protocol is looked at again after a pause, which doubles this often.
const DOUBLINGS: u8 = 6;

pub struct Connection {
    pub party: Party,
    pub ordered: Ordered,
    /// What the probe calls it.
    id: u64,
    /// Its first segment's position, by which that is told from the first of another connection with the same ports.
    pub first_position: u32,
    pub began: u64,
    pub active: u64,
    /// For a session: when and how its socket has ended. Its process may still read what had come.
    pub socket_end: Option<(u64, &'static str)>,
    /// For an encrypted connection: whether a session has shown its plaintext.
    pub has_session: bool,
    /// How many records the Trace was known to have lost at its latest.
    lost: u64,
    next_mute: u64,
    pauses: u8,
    /// What it was last charged.
    pub memory: usize,
}

impl Connection {
    pub fn new(source: &Source, segment: &Segment) -> Self {
        let Segment { header, id, ends, flags, position, .. } = *segment;
        let party = Party {
            source: source.clone(),
            cgroup: header.cgroup,
            mount_namespace: 0,
            process: Default::default(),
            ends,
            is_tls: id & SESSION != 0,
            // Until the content tells. Servers have the lower port as a rule, and in most protocols wait to be asked.
            is_client: if flags & flag::FIRST != 0 {
                flags & flag::INCOMING == 0
            } else {
                ends.local_port > ends.remote_port
            },
            peer: None,
        };
        Self {
            party,
            ordered: Ordered::new(flags & flag::FIRST != 0),
            id,
            first_position: position,
            began: header.time,
            active: header.time,
            socket_end: None,
            has_session: false,
            lost: 0,
            next_mute: 0,
            pauses: 0,
            memory: 0,
        }
    }

    pub fn with_session(self, has_session: bool) -> Self {
        Self { has_session, ..self }
    }

    pub fn add(&mut self, segment: &Segment, bytes: &[u8], payload_bytes: usize, lost: u64) {
        let (party, is_incoming): (&mut Party, bool) = (&mut self.party, segment.flags & flag::INCOMING != 0);
        if segment.owner.process.pid != 0 && (!is_incoming || party.process.pid == 0) {
            (party.process, party.mount_namespace) =
                (segment.owner.process, segment.header.mount_namespace_id().into());
        }
        if !is_incoming && !party.is_tls {
            party.ends.namespace = segment.ends.namespace;
        }
        (self.id, self.active, self.lost) = (segment.id, segment.header.time, lost);
        self.ordered.conversation.keep_payloads(payload_bytes);
        self.ordered.add(segment, bytes, is_incoming && !party.is_tls);
    }

    /// Only a later segment would tell whether the Trace's latest losses were its own. Without one, a request that still waits
    /// may have had its response.
    pub fn allow_for_losses(&mut self, lost: u64) {
        if std::mem::replace(&mut self.lost, lost) < lost && self.ordered.conversation.waiting_since().is_some() {
            (0..2).for_each(|direction| self.ordered.conversation.lose(direction));
        }
    }

    pub fn standing(&self) -> Standing {
        self.ordered.conversation.standing()
    }

    pub fn report(&mut self, events: &mut Events, output: &mut Output) {
        if self.standing() == Standing::Understood {
            self.party.is_client = self.ordered.conversation.client() == 0;
        }
        events.add(&mut self.party, self.ordered.conversation.take_results(), output);
    }

    /// What the probe should leave out from now on, if that is news, under the connection's id.
    pub fn mute(&mut self, now: u64) -> Option<(u64, Mute)> {
        let of_body = |direction: usize| match self.ordered.conversation.ignorable(direction) {
            // The last byte tells when the body has ended.
            length @ LONG_BODY.. => (length - 1).min(LONGEST_MUTE) as u32,
            _ => 0,
        };
        let mute: Mute = match self.standing() {
            _ if now < self.next_mute || self.id == 0 => return None,
            Standing::Encrypted | Standing::Abandoned => Mute::everything(u64::MAX),
            Standing::Undecided | Standing::Unknown if self.has_session => Mute::everything(u64::MAX),
            Standing::Unknown => {
                self.pauses = (self.pauses + 1).min(DOUBLINGS);
                Mute::everything(now.saturating_add(SECOND << self.pauses))
            }
            _ => match [0, 1].map(of_body) {
                [0, 0] => return None,
                lengths => Mute {
                    until: now.saturating_add(5 * SECOND),
                    starts: [0, 1].map(|it| self.ordered.next(it)),
                    lengths,
                },
            },
        };
        // What was in the ring by then is still to come.
        self.next_mute = now.saturating_add(SECOND / 2);
        Some((self.id, mute))
    }

    pub fn measure(&self) -> usize {
        size_of::<Self>() + self.ordered.memory()
    }
}

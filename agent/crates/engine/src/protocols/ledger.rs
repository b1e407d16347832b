//! Pairs the requests of one connection with their responses.
//!
//! Most protocols answer in order. After a start in mid-connection or a loss, earlier requests may be waiting that were never
//! seen, and each response would then go to the wrong request. Such a connection is *in doubt*, and its pairs are held. A
//! response that no request waits for proves them wrong. Pauses in which such a response would have come confirm them.

use std::collections::VecDeque;

use super::{Ending, Exchange, Role};

/// For the waiting requests of a connection, and again for its held pairs.
const MEMORY_BYTES: usize = 2 << 20;
/// What a method, an error and the allocator add to an exchange.
const OVERHEAD_BYTES: usize = 96;
const PAUSES_TO_CONFIRM: u8 = 4;
/// A client that never pauses is believed to take turns after this many, if they have lasted for [`QUIET`].
const TURNS_TO_CONFIRM: usize = 32;
/// A server that has been silent for this many nanoseconds owes nothing.
const QUIET: u64 = 1_000_000_000;

/// What has come of some bytes.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Results {
    pub exchanges: Vec<Exchange>,
    /// Requests whose response could not be told.
    pub unpaired: u64,
    /// How often reading has gone on after bytes that were lost or could not be read.
    pub resynchronised: u64,
}

struct Entry {
    id: u32,
    charge: usize,
    exchange: Box<Exchange>,
}

#[derive(Default)]
struct Doubt {
    held: VecDeque<Exchange>,
    memory: usize,
    pauses: u8,
}

#[derive(Default)]
pub(super) struct Ledger {
    /// The time of the first byte of the message that is being read.
    pub since: u64,
    pub now: u64,
    pub stack: u32,
    pub payload_bytes: usize,
    pub results: Results,
    /// How many responses have ended.
    pub finished: u64,
    /// In the order of their ids.
    waiting: VecDeque<Entry>,
    memory: usize,
    /// Whose bytes each role is sending.
    attended: [Option<u32>; 2],
    last_id: u32,
    has_pipelined: bool,
    /// Responses name their requests, so there is never a doubt.
    has_ids: bool,
    doubt: Option<Doubt>,
}

impl Ledger {
    /// For a request that is answered in its turn. The client's next bytes are its own.
    pub fn open(&mut self, exchange: Exchange) {
        if self.waiting.is_empty() {
            self.last_id = 0;
            self.attended = [None; 2];
            self.count_turn();
        }
        self.has_pipelined |= !self.waiting.is_empty() && !exchange.is_silent;
        self.last_id = self.last_id.wrapping_add(1);
        self.add(self.last_id, exchange);
    }

    /// For a request whose response will name it. `id` is higher than all before.
    pub fn open_as(&mut self, id: u32, exchange: Exchange) {
        (self.has_ids, self.doubt) = (true, None);
        self.add(id, exchange);
    }

    fn add(&mut self, id: u32, mut exchange: Exchange) {
        if self.memory > MEMORY_BYTES || self.waiting.back().is_some_and(|last| last.id >= id) {
            self.lose();
        }
        (exchange.began, exchange.ended) = (self.since, self.now);
        // Most connections never have a second request waiting, and keep this room while they are idle.
        self.waiting.reserve_exact(self.waiting.is_empty().into());
        self.waiting.push_back(Entry { id, charge: 0, exchange: exchange.into() });
        self.attended[Role::Client as usize] = Some(id);
        self.charge(self.waiting.len() - 1);
    }

    fn charge(&mut self, index: usize) {
        let entry: &mut Entry = &mut self.waiting[index];
        let charge: usize = entry.exchange.memory() + OVERHEAD_BYTES;
        self.memory = self.memory + charge - std::mem::replace(&mut entry.charge, charge);
    }

    /// The next bytes of `role` belong to this exchange, or to none.
    pub fn attend(&mut self, role: Role, id: Option<u32>) {
        self.attended[role as usize] = id;
    }

    /// Attends to the request whose turn it is.
    pub fn answer_next(&mut self) -> Option<&mut Exchange> {
        self.attend(Role::Server, self.waiting.front().map(|first| first.id));
        self.attended(Role::Server)
    }

    fn index(&self, role: Role) -> Option<usize> {
        self.waiting.binary_search_by_key(&self.attended[role as usize]?, |entry| entry.id).ok()
    }

    pub fn attended(&mut self, role: Role) -> Option<&mut Exchange> {
        self.index(role).map(|index| &mut *self.waiting[index].exchange)
    }

    /// Adds `length` bytes to the attended exchange, and `shown` to its payload.
    pub fn credit(&mut self, role: Role, length: u64, shown: &[u8]) {
        let Some(index) = self.index(role) else { return };
        let exchange: &mut Exchange = &mut self.waiting[index].exchange;
        let payload: &mut Vec<u8> = &mut exchange.payloads[role as usize];
        payload.extend_from_slice(&shown[..shown.len().min(self.payload_bytes.saturating_sub(payload.len()))]);
        exchange.bytes[role as usize] = exchange.bytes[role as usize].saturating_add(length);
        exchange.ended = self.now;
        exchange.stack = if exchange.stack == 0 { self.stack } else { exchange.stack };
        self.charge(index);
    }

    fn remove(&mut self, index: usize) -> Option<Exchange> {
        let entry: Entry = self.waiting.remove(index)?;
        self.memory -= entry.charge;
        if self.waiting.is_empty() {
            self.waiting.shrink_to(4);
        }
        Some(*entry.exchange)
    }

    /// The attended response has ended.
    pub fn finish(&mut self) {
        if let Some(exchange) = self.index(Role::Server).and_then(|index| self.remove(index)) {
            self.finished += 1;
            self.conclude(Exchange { ending: Ending::Answered, ..exchange });
        }
        self.attend(Role::Server, None);
    }

    /// The exchange that `role` attends to will get no more of a response.
    pub fn abort(&mut self, role: Role, error: &'static str) {
        if let Some(exchange) = self.index(role).and_then(|index| self.remove(index)) {
            self.conclude(cut_short(exchange, error, self.now));
        }
    }

    /// The waiting requests of this kind will not be answered, and need not be.
    pub fn withdraw(&mut self, kind: u32) {
        while let Some(index) = self.waiting.iter().position(|entry| entry.exchange.kind == kind) {
            self.remove(index);
        }
    }

    fn conclude(&mut self, exchange: Exchange) {
        match &mut self.doubt {
            _ if exchange.is_silent => {}
            None => self.results.exchanges.push(exchange),
            Some(doubt) => {
                doubt.memory += exchange.memory() + OVERHEAD_BYTES;
                doubt.held.push_back(exchange);
                while doubt.memory > MEMORY_BYTES
                    && let Some(oldest) = doubt.held.pop_front()
                {
                    doubt.memory -= oldest.memory() + OVERHEAD_BYTES;
                    self.results.unpaired += 1;
                }
            }
        }
    }

    /// After a gap, or a response that no request waits for: nothing that is open or held can be trusted.
    pub fn lose(&mut self) {
        let waiting: usize = std::mem::take(&mut self.waiting).iter().filter(|it| !it.exchange.is_silent).count();
        let held: usize = self.doubt.as_ref().map_or(0, |doubt| doubt.held.len());
        self.results.unpaired += (waiting + held) as u64;
        (self.memory, self.attended, self.doubt) = (0, [None; 2], (!self.has_ids).then(Doubt::default));
    }

    fn count_turn(&mut self) {
        let Some(Doubt { held, memory, pauses }) = &mut self.doubt else { return };
        let (Some(first), Some(last)) = (held.front(), held.back()) else { return };
        // A client that keeps several requests under way also seems to take turns, but asks before the next could be answered.
        *pauses += u8::from(self.since.saturating_sub(last.ended) >= last.ended.saturating_sub(last.began));
        let has_lasted: bool = self.since.saturating_sub(first.began) >= QUIET || *memory > MEMORY_BYTES / 2;
        if *pauses >= PAUSES_TO_CONFIRM || (has_lasted && held.len() >= TURNS_TO_CONFIRM && !self.has_pipelined) {
            self.confirm();
        }
    }

    fn confirm(&mut self) {
        self.results.exchanges.extend(self.doubt.take().into_iter().flat_map(|doubt| doubt.held));
    }

    /// Reports what has waited for `timeout`. Such a request keeps its place, since its response may still come.
    pub fn expire(&mut self, timeout: u64) {
        let is_quiet = |last: &Exchange| self.now.saturating_sub(last.ended) >= QUIET;
        let last: Option<&Exchange> = self.doubt.as_ref().and_then(|doubt| doubt.held.back());
        if last.is_some_and(is_quiet) && (self.waiting.is_empty() || !self.has_pipelined) {
            self.confirm();
        }
        let is_overdue = |entry: &&mut Entry| self.now.saturating_sub(entry.exchange.began) >= timeout;
        for Entry { exchange, .. } in self.waiting.iter_mut().take_while(is_overdue) {
            if !exchange.is_silent {
                // A stream or a download that has begun is not at fault.
                let error: &str = if exchange.bytes[Role::Server as usize] == 0 { "timeout" } else { "" };
                self.results.exchanges.push(cut_short(Exchange::clone(exchange), error, self.now));
                exchange.is_silent = true;
            }
        }
    }

    /// Nothing more will be seen.
    pub fn close(&mut self, error: &'static str) {
        if self.doubt.is_some() && self.has_pipelined && self.waiting_since().is_some() {
            return self.lose();
        }
        self.confirm();
        while let Some(exchange) = self.remove(0) {
            self.conclude(cut_short(exchange, error, self.now));
        }
    }

    pub fn waiting_since(&self) -> Option<u64> {
        self.waiting.iter().find(|entry| !entry.exchange.is_silent).map(|entry| entry.exchange.began)
    }

    pub fn is_idle(&self) -> bool {
        self.waiting.is_empty() && self.doubt.as_ref().is_none_or(|doubt| doubt.held.is_empty())
    }

    pub fn memory(&self) -> usize {
        self.memory + self.doubt.as_ref().map_or(0, |doubt| doubt.memory)
    }
}

fn cut_short(exchange: Exchange, error: &'static str, now: u64) -> Exchange {
    let ending: Ending =
        if exchange.bytes[Role::Server as usize] == 0 { Ending::Unanswered } else { Ending::Unfinished };
    let error = if exchange.error.is_empty() { error.into() } else { exchange.error };
    Exchange { ending, error, ended: now.max(exchange.ended), ..exchange }
}

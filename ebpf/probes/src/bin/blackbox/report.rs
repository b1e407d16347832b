//! Sends happenings, and folds their repeats so that a failure in a loop costs the agent one record a second.

use aya_ebpf::bindings::BPF_NOEXIST;
use aya_ebpf::macros::map;
use aya_ebpf::maps::LruHashMap;
use tracelet_probes::Task;
use tracelet_probes::memory::{From, Scratch, Tail, atomic_add, now, opaque};
use tracelet_probes::records::blackbox::{Happening, Repeats, TAIL_BYTES, TEXT_BYTES, flag, kind};
use tracelet_probes::records::stack::mix;
use tracelet_probes::records::{Header, Process};
use tracelet_probes::select::Origin;

const REPORT_EVERY: u64 = 1_000_000_000;
const TAIL_WORDS: usize = TAIL_BYTES / 8;

#[repr(C)]
#[derive(zerocopy::FromBytes)]
pub struct Record<const WORDS: usize> {
    happening: Happening,
    tail: [u64; WORDS],
}

/// The programs whose records are too long for the stack.
#[derive(Clone, Copy)]
pub enum Slot {
    Exec,
    FailedExec,
    Open,
    Query4,
    Query6,
    Response,
}

#[map]
static RECORD: Scratch<Record<TAIL_WORDS>> = Scratch::with_slots(Slot::Response as u32 + 1);

/// By cgroup and fold.
#[map]
static REPEATS: LruHashMap<[u64; 2], Repeats> = LruHashMap::with_max_entries(8192, 0);

/// What has happened, apart from its tail.
#[derive(Clone, Copy)]
pub struct What {
    pub kind: u16,
    pub code: i32,
    pub amount: u64,
    pub flags: u16,
    pub stack: u32,
    /// Tells it from others of its kind and code. `None` for one that is never folded.
    pub identity: Option<u64>,
}

impl What {
    #[inline(always)]
    pub fn new(kind: u16, code: i32) -> Self {
        Self { kind, code, amount: 0, flags: 0, stack: 0, identity: None }
    }

    #[inline(always)]
    pub fn folded_by(self, identity: u64) -> Self {
        Self { identity: Some(identity), ..self }
    }

    /// `task` is the one that it happened to, if that is known.
    #[inline(always)]
    pub fn send<const WORDS: usize>(self, origin: Origin, task: Option<Task>, tail: [u64; WORDS]) -> Option<()> {
        let happening: Happening = self.happening(origin, task)?;
        submit(origin, &Record { happening, tail }, WORDS * 8)
    }

    /// With a C string, by which it is folded.
    #[inline(always)]
    pub fn send_string(self, origin: Origin, slot: Slot, text: From) -> Option<()> {
        self.send_filled(origin, slot, |tail| tail.push_string::<{ TEXT_BYTES + 1 }>(text))
    }

    /// With the tail that `fill` writes, and whose length it gives. It is folded by that if it has an identity.
    #[inline(always)]
    pub fn send_filled(
        self,
        origin: Origin,
        slot: Slot,
        fill: impl FnOnce(&mut Tail<'_, TAIL_BYTES>) -> Option<usize>,
    ) -> Option<()> {
        let record: &mut Record<TAIL_WORDS> = RECORD.take(slot as u32)?;
        let len: usize = fill(&mut Tail::new(zerocopy::transmute_mut!(&mut record.tail))).unwrap_or(0);
        let identity: Option<u64> = self.identity.map(|seed| hash(seed, &record.tail, len));
        record.happening = Self { identity, ..self }.happening(origin, Some(Task::current()))?;
        submit(origin, record, len)
    }

    /// `None` for a repeat that is only counted.
    #[inline(always)]
    fn happening(self, origin: Origin, task: Option<Task>) -> Option<Happening> {
        let Self { kind, code, amount, flags, stack, identity } = self;
        let (time, class): (u64, u64) = (now(), u64::from(kind) << 32 | u64::from(code.cast_unsigned()));
        let fold: u64 = identity.map_or(0, |identity| mix(mix(0, class), identity) | 1);
        let count: u64 = if identity.is_some() { repeat(&[origin.cgroup, fold], time)? } else { 1 };
        Some(Happening {
            header: Header { cgroup: origin.cgroup, time, mount_namespace: 0 }.with_stack(stack),
            process: task.map_or(Process::default(), Task::process),
            fold,
            count,
            amount,
            code,
            kind,
            flags: flags | if task.is_some_and(is_root) { flag::ROOT } else { 0 },
        })
    }
}

/// Whether the runtime has started it.
#[inline(always)]
pub fn is_root(task: Task) -> bool {
    task.leader().parent().cgroup_id() != task.cgroup_id()
}

/// A hash of its name.
#[inline(always)]
pub fn name_of(task: Task) -> u64 {
    let [first, second]: [u64; 2] = zerocopy::transmute!(task.process().comm);
    mix(mix(0, first), second)
}

/// Counts one, and says how many a record would stand for, if one is due.
#[inline(always)]
fn repeat(key: &[u64; 2], time: u64) -> Option<u64> {
    let Some(repeats) = REPEATS.get_ptr_mut(key) else {
        // Without the entry, the next one is reported too.
        let _ =
            REPEATS.insert(key, &Repeats { total: 1, reported: 1, reported_at: time, last: time }, BPF_NOEXIST.into());
        return Some(1);
    };
    // SAFETY: a map value. Two CPUs that both find a record due may count a repeat twice.
    unsafe {
        atomic_add(&raw mut (*repeats).total, 1);
        (*repeats).last = time;
        if time < (*repeats).reported_at + REPORT_EVERY {
            return None;
        }
        let total: u64 = (&raw const (*repeats).total).read_volatile();
        let count: u64 = total.saturating_sub((*repeats).reported);
        ((*repeats).reported, (*repeats).reported_at) = (total, time);
        Some(count)
    }
}

#[inline(always)]
fn hash(mut hash: u64, words: &[u64; TAIL_WORDS], len: usize) -> u64 {
    let mut left: usize = len;
    // The end is hidden, so that the compiler does not unroll the loop.
    for word in words.iter().take(opaque(TAIL_WORDS)) {
        if left < 8 {
            // What follows the text is left from an earlier record.
            return mix(hash, word & ((1 << (left * 8)) - 1));
        }
        (hash, left) = (mix(hash, *word), left - 8);
    }
    hash
}

/// The ring's last quarter is kept for what ends a container.
#[inline(always)]
fn submit<const WORDS: usize>(origin: Origin, record: &Record<WORDS>, len: usize) -> Option<()> {
    let (seat, Happening { kind, flags, .. }) = (origin.first_seat(), &record.happening);
    let is_of_root: bool = flags & flag::ROOT != 0 && matches!(*kind, kind::EXIT | kind::SIGNAL);
    if !is_of_root && !matches!(*kind, kind::OOM | kind::CRASH) && seat.is_crowded() {
        seat.count_lost();
    } else {
        seat.submit_prefix(record, size_of::<Happening>() + len);
    }
    Some(())
}

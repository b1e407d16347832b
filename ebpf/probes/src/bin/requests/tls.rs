//! Plaintext, as it passes into and out of OpenSSL and Go's crypto/tls.
//!
//! A function's return is probed at its `ret` instructions. A return probe changes the stack, which kills a program that
//! moves or switches stacks, and on some kernels makes a system call that a seccomp filter may refuse.
//!
//! A session's socket is the one that its thread or goroutine uses during a call, or else just before or after it.

use aya_ebpf::EbpfContext as _;
use aya_ebpf::bindings::{BPF_ANY, BPF_NOEXIST};
use aya_ebpf::helpers::bpf_get_current_pid_tgid;
use aya_ebpf::helpers::generated::bpf_probe_read_user;
use aya_ebpf::macros::{map, uprobe};
use aya_ebpf::maps::LruHashMap;
use aya_ebpf::programs::ProbeContext;
use tracelet_probes::call::Context;
use tracelet_probes::memory::{as_number, at_most, now, read_user_or_zero};
use tracelet_probes::network::socket::Socket;
use tracelet_probes::records::Header;
use tracelet_probes::records::network::Ends;
use tracelet_probes::records::requests::{CONNECTIONS, PIECE_BYTES, SESSION, Segment, flag};
use tracelet_probes::select::{self, Origin};
use tracelet_probes::stack::registers::Saved;
use tracelet_probes::{Call, Object, Task};

use crate::{SLOTS, is_muted, stacks, submit};

/// How sure it is that a socket is a session's.
const AROUND_HANDSHAKE: u64 = 1;
const BEFORE_READ: u64 = 2;
const AFTER_WRITE: u64 = 3;
const WITHIN_CALL: u64 = 4;

/// Something in the current process: an address, or a thread's id.
#[repr(C)]
struct Key {
    process: u64,
    what: u64,
}

#[inline(always)]
fn key(what: u64) -> Key {
    Key { process: bpf_get_current_pid_tgid() >> 32, what }
}

#[inline(always)]
fn thread() -> Key {
    key(u64::from(bpf_get_current_pid_tgid() as u32))
}

#[repr(C)]
struct Session {
    id: u64,
    sent: u32,
    received: u32,
    socket: u64,
    certainty: u64,
    ends: Ends,
}

/// What a thread or a goroutine is doing.
#[repr(C)]
struct Doing {
    session: u64,
    /// Of the socket that it uses next; 0 if that says nothing.
    certainty: u64,
    /// The stack pointer of the call that it is in.
    frame: u64,
    last_read: u64,
}

/// A call into OpenSSL.
#[derive(Clone, Copy)]
#[repr(C)]
struct Transfer {
    /// 0 once it has returned. The entry stays for the next call, which costs less than a new one.
    session: u64,
    buffer: u64,
    /// Where the number of bytes is written, if it is not returned.
    count_at: u64,
    /// When a write began; 0 for a read.
    began: u64,
}

/// By the address of the library's object.
#[map]
static SESSIONS: LruHashMap<Key, Session> = LruHashMap::with_max_entries(CONNECTIONS, 0);
#[map]
static DOING: LruHashMap<Key, Doing> = LruHashMap::with_max_entries(8192, 0);
/// By stack pointer, which is the same at a function's start and at its `ret`.
#[map]
static TRANSFERS: LruHashMap<Key, Transfer> = LruHashMap::with_max_entries(8192, 0);

#[inline(always)]
fn entry<T>(map: &LruHashMap<Key, T>, key: &Key) -> Option<&'static mut T> {
    // SAFETY: a program uses a session from one thread at a time in each direction, and the other entries are a thread's own.
    map.get_ptr_mut(key).map(|value| unsafe { &mut *value })
}

#[inline(always)]
fn session(address: u64) -> Option<&'static mut Session> {
    static NEW: [u64; size_of::<Session>() / 8] = [0; _];
    let key: Key = key(address);
    entry(&SESSIONS, &key).or_else(|| {
        // SAFETY: zeroes are a valid session.
        let _ = SESSIONS.insert(&key, unsafe { &*NEW.as_ptr().cast::<Session>() }, BPF_NOEXIST.into());
        let new: &mut Session = entry(&SESSIONS, &key)?;
        if new.id == 0 {
            // Two CPUs may read the same time.
            new.id = SESSION | now().wrapping_mul(0x9e37_79b9_7f4a_7c15) ^ address;
        }
        Some(new)
    })
}

/// Says whether the socket is new to the session.
#[inline(always)]
fn bind(session: &mut Session, socket: u64, certainty: u64) -> bool {
    // Go gives no sign when it uses a session's memory for another, whose socket may lie where the last one did too.
    let port = || Socket::at(Object(socket as usize)).local_port();
    let is_other = || session.socket != socket || session.ends.local_port != port();
    let peer_port = || Socket::at(Object(socket as usize)).remote_port();
    if certainty > session.certainty
        || (certainty == WITHIN_CALL && (is_other() || session.ends.remote_port != peer_port()))
    {
        (session.socket, session.certainty) = (socket, certainty);
        session.ends = Socket::at(Object(socket as usize)).connected_ends();
        return true;
    }
    false
}

/// The current task is about to use this `struct sock`.
#[inline(always)]
pub fn note_socket(origin: Origin, socket: Object, is_incoming: bool) -> Option<()> {
    let (address, certainty): (u64, u64) = match entry(&DOING, &thread()) {
        Some(doing) if doing.certainty == WITHIN_CALL => (doing.session, WITHIN_CALL),
        Some(doing) if is_incoming && doing.certainty != AROUND_HANDSHAKE => {
            doing.last_read = as_number(socket.0) as u64;
            return None;
        }
        Some(doing) if doing.certainty != 0 => (doing.session, core::mem::take(&mut doing.certainty)),
        _ if is_incoming => return None,
        _ => {
            let goroutine: Key = key(Saved::of_current().goroutine());
            let doing: &mut Doing = entry(&DOING, &goroutine).filter(|doing| doing.certainty != 0)?;
            (doing.session, core::mem::take(&mut doing.certainty))
        }
    };
    let session: &mut Session = session(address)?;
    if bind(session, as_number(socket.0) as u64, certainty) {
        tell(origin, session, 0);
    }
    Some(())
}

#[inline(always)]
fn describe(origin: Origin, session: &Session, flags: u32, segment: &mut Segment) {
    let task = Task::current();
    let (position, acknowledged) =
        if flags & flag::INCOMING == 0 { (session.sent, session.received) } else { (session.received, session.sent) };
    (segment.header, segment.owner.process, segment.ends) = (origin.header(task), task.process(), session.ends);
    (segment.id, segment.position, segment.acknowledged, segment.length) = (session.id, position, acknowledged, 0);
    segment.flags = flags | flag::ACKNOWLEDGES | (u32::from(session.certainty != WITHIN_CALL) * flag::GUESSED);
}

/// A record without bytes.
#[inline(always)]
fn tell(origin: Origin, session: &Session, flags: u32) {
    let Some(mut record) = SLOTS.claim() else { return origin.count_lost() };
    describe(origin, session, flags, &mut record.segment);
    record.segment.lost = origin.first_seat().lost();
    origin.first_seat().submit(&record.segment);
}

/// `began` is 0 for a read. A position moves only after its record is in the ring, since the other direction reports it.
#[inline(always)]
fn transfer(origin: Origin, call: Call, session: &mut Session, (buffer, length): (u64, u32), began: u64) {
    let is_incoming: bool = began == 0;
    if !is_muted(session.id, is_incoming, if is_incoming { session.received } else { session.sent }, length) {
        let stack: u32 = if is_incoming { 0 } else { stacks().capture_user(origin, call).unwrap_or(0) };
        match SLOTS.claim() {
            Some(mut record) => {
                describe(origin, session, is_incoming.into(), &mut record.segment);
                let header: Header = record.segment.header.with_stack(stack);
                (record.segment.header, record.segment.length) =
                    (Header { time: if is_incoming { header.time } else { began }, ..header }, length);
                submit(origin, &mut record, |start, bytes| {
                    let count: usize = at_most((length - start) as usize, PIECE_BYTES);
                    let source: u64 = buffer + u64::from(start);
                    // SAFETY: `bytes` has room for that many.
                    (unsafe { bpf_probe_read_user(bytes.as_mut_ptr().cast(), count as u32, source as _) } == 0)
                        .then_some(count)
                });
            }
            None => origin.count_lost(),
        }
    }
    if is_incoming {
        session.received = session.received.wrapping_add(length);
    } else {
        session.sent = session.sent.wrapping_add(length);
    }
}

#[inline(always)]
fn attend(who: &Key, session: u64, certainty: u64, frame: u64) {
    match entry(&DOING, who) {
        Some(doing) => (doing.session, doing.certainty, doing.frame) = (session, certainty, frame),
        None => drop(DOING.insert(who, &Doing { session, certainty, frame, last_read: 0 }, BPF_ANY.into())),
    }
}

#[inline(always)]
fn begin(call: Call, buffer: u64, count_at: u64, began: u64) {
    let (session, frame): (u64, u64) = (call.arg(0), call.stack_pointer());
    // In some forks of OpenSSL one of the probed functions calls another.
    let is_outer = |doing: &mut Doing| {
        doing.certainty == WITHIN_CALL && doing.session == session && doing.frame.wrapping_sub(frame + 1) < 256
    };
    if !entry(&DOING, &thread()).is_some_and(is_outer) {
        attend(&thread(), session, WITHIN_CALL, frame);
        let transfer = Transfer { session, buffer, count_at, began };
        match entry(&TRANSFERS, &key(frame)) {
            Some(last) => *last = transfer,
            None => drop(TRANSFERS.insert(&key(frame), &transfer, BPF_ANY.into())),
        }
    }
}

#[inline(always)]
fn end(origin: Origin, call: Call) -> Option<()> {
    let open: &mut Transfer = entry(&TRANSFERS, &key(call.stack_pointer())).filter(|it| it.session != 0)?;
    let Transfer { session: address, buffer, count_at, began } = *open;
    open.session = 0;
    let result: i32 = call.result();
    let last_read: u64 = entry(&DOING, &thread()).map_or(0, |doing| {
        doing.certainty = if began != 0 && result > 0 { AFTER_WRITE } else { 0 };
        if began == 0 { core::mem::take(&mut doing.last_read) } else { 0 }
    });
    if result <= 0 && last_read == 0 {
        return None;
    }
    let session: &mut Session = session(address)?;
    let is_news: bool =
        last_read != 0 && bind(session, last_read, if result > 0 { BEFORE_READ } else { AROUND_HANDSHAKE });
    if result > 0 {
        let length: u32 = if count_at == 0 { result as u32 } else { read_user_or_zero(count_at) };
        transfer(origin, call, session, (buffer, length), began);
    } else if is_news {
        tell(origin, session, 0);
    }
    Some(())
}

/// Its end is not probed, since it may jump to another function. Without it, a session with no request would seem unread.
#[inline(always)]
fn shake_hands(session: u64) {
    if entry(&DOING, &thread()).is_none_or(|doing| doing.certainty != WITHIN_CALL || doing.session != session) {
        attend(&thread(), session, AROUND_HANDSHAKE, 0);
    }
}

#[inline(always)]
fn free(origin: Origin, call: Call) {
    let key: Key = key(call.arg(0));
    if let Some(session) = entry(&SESSIONS, &key) {
        tell(origin, session, flag::CLOSED);
        let _ = SESSIONS.remove(&key);
    }
    if let Some(doing) = entry(&DOING, &thread()) {
        doing.certainty = 0;
    }
}

/// It is reported as it begins, since the response may be read before it returns. It writes all, or ends the session.
#[inline(always)]
fn go_write(origin: Origin, call: Call) {
    attend(&key(call.goroutine()), call.go_arg(0), WITHIN_CALL, 0);
    if let Some(session) = session(call.go_arg(0)) {
        transfer(origin, call, session, (call.go_arg(1), call.go_arg(2) as u32), now());
    }
}

/// The arguments are taken from where the function has saved them, so that a read which began before the Trace counts too.
#[inline(always)]
fn go_read(origin: Origin, call: Call) {
    let ([address, buffer], length): ([u64; 2], u32) =
        (read_user_or_zero(call.stack_pointer() + 8), call.go_arg(0) as u32);
    if length > 0
        && let Some(session) = session(address)
    {
        transfer(origin, call, session, (buffer, length), 0);
    }
}

macro_rules! uprobes {
    ($($name:ident: |$origin:pat_param, $call:ident| $body:expr,)*) => {$(
        #[uprobe]
        fn $name(context: ProbeContext) {
            tracelet_probes::call::keep_own_stack();
            if let Some($origin) = select::current_cgroup() {
                let $call = Call::of_kprobe(Context::of(context.as_ptr()), 0);
                $body;
            }
        }
    )*};
}

uprobes! {
    ssl_reads: |_, call| begin(call, call.arg(1), 0, 0),
    ssl_reads_ex: |_, call| begin(call, call.arg(1), call.arg(3), 0),
    ssl_writes: |_, call| begin(call, call.arg(1), 0, now()),
    ssl_writes_ex: |_, call| begin(call, call.arg(1), call.arg(3), now()),
    ssl_writes_ex2: |_, call| begin(call, call.arg(1), call.arg(4), now()),
    // The kernel encrypts the file, so there are no bytes to copy.
    ssl_sends_file: |_, call| begin(call, 0, 0, now()),
    ssl_returns: |origin, call| end(origin, call),
    ssl_shakes_hands: |_, call| shake_hands(call.arg(0)),
    ssl_frees: |origin, call| free(origin, call),
    go_shakes_hands: |_, call| attend(&key(call.goroutine()), call.go_arg(0), WITHIN_CALL, 0),
    go_writes: |origin, call| go_write(origin, call),
    go_has_read: |origin, call| go_read(origin, call),
}

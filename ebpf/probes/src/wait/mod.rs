//! What a blocked thread is waiting for.

mod calls;

use calls::{Syscall, kind_of};
use tracelet_records::schedule::{Activity, DISK, LOCK, MEMORY, NETWORK, SLEEP};

use crate::memory::{read_user_or_zero, unbounded};
use crate::network::socket::{MPTCP, Socket};
use crate::stack::registers::Saved;
use crate::{Object, Task, field, is_set, optional_field, syscall};

// Bits of a task's state.
const UNINTERRUPTIBLE: u32 = 2;
const DEAD: u32 = 0x80;
const NO_LOAD: u32 = 0x400;

/// Zero while it can run.
#[inline(always)]
pub fn state_of(task: Task) -> u32 {
    task.0.read(field!("task_struct.__state|task_struct.state"))
}

#[inline(always)]
pub fn is_dead(state: u32) -> bool {
    state & DEAD != 0
}

/// Notes what a thread has blocked for. `is_current` says whether its memory can be read.
#[inline(always)]
pub fn begin(activity: &mut Activity, task: Task, state: u32, is_current: bool) {
    (activity.is_on_futex, activity.epoll) = (0, 0);
    activity.state = unbounded(cause(activity, task, state, is_current) as usize) as u32;
}

#[inline(always)]
fn cause(activity: &mut Activity, task: Task, state: u32, is_current: bool) -> u32 {
    let registers: Saved = if is_current { Saved::of_current() } else { Saved::of(task) };
    let (number, is_native): (i32, bool) = (syscall::number(registers.0), registers.is_native());
    let is_stuck: bool = state & (UNINTERRUPTIBLE | NO_LOAD) == UNINTERRUPTIBLE;
    // Outside a system call, only a page fault blocks like this.
    if is_set!(task.0, "task_struct.in_memstall") || (is_native && number < 0 && is_stuck) {
        return MEMORY;
    }
    let call: Syscall = if is_native { kind_of(number) } else { Syscall::Other };
    let argument = |index: usize| syscall::argument(registers.0, index, false) as u64;
    let descriptor: u32 = match call {
        Syscall::Idle => return SLEEP,
        _ if is_set!(task.0, "task_struct.in_iowait") => return DISK,
        Syscall::Lock => return LOCK,
        // What else cannot be interrupted is mostly a file system's journal or its server.
        _ if is_stuck => return DISK,
        Syscall::Futex => {
            (activity.is_on_futex, activity.futex) = (1, argument(0));
            let is_on_own_stack: bool = argument(0).wrapping_sub(registers.stack_pointer()) < 4096;
            return if !is_on_own_stack && is_mutex(argument(1), argument(2) as u32) { LOCK } else { SLEEP };
        }
        Syscall::Poll if is_current && argument(1) > 0 => read_user_or_zero(argument(0)),
        Syscall::Receive | Syscall::Send | Syscall::Epoll => argument(0) as u32,
        Syscall::Poll | Syscall::Other => return SLEEP,
    };
    let Some(file) = task.file(descriptor) else { return SLEEP };
    if call == Syscall::Epoll {
        activity.epoll = file.read(field!("file.private_data"));
        return SLEEP;
    }
    if socket_of(file).is_some_and(|socket| call == Syscall::Send || is_client(socket)) { NETWORK } else { SLEEP }
}

/// By the value that a contended mutex has in glibc, Rust and Go, or in musl. A condition variable or a semaphore
/// mostly waits for work. musl's has the first value too, but lies on the waiter's stack.
#[inline(always)]
fn is_mutex(operation: u64, value: u32) -> bool {
    const WITH_PRIORITY: [u64; 2] = [6, 13];
    let has_waiters_and_owner: bool = (0x8000_0001..u32::MAX).contains(&value);
    operation & 0x7f == WITH_PRIORITY[0] || operation & 0x7f == WITH_PRIORITY[1] || value == 2 || has_waiters_and_owner
}

/// Call it in the waker. One that has itself waited on the futex is passing a lock on, whatever its value says.
#[inline(always)]
pub fn note_waker(activity: &mut Activity, wakers: impl FnOnce() -> Option<u64>) {
    if activity.is_on_futex != 0 && wakers() == Some(activity.futex) {
        let registers: Object = Saved::of_current().0;
        // A timer's interrupt may have come upon any thread.
        if kind_of(syscall::number(registers)) == Syscall::Futex
            && syscall::argument(registers, 0, false) as u64 == activity.futex
        {
            activity.state = LOCK;
        }
    }
}

/// Call it as the wait ends. An event loop was waiting for whatever has become ready.
#[inline(always)]
pub fn end(activity: &mut Activity) {
    let epoll = Object(activity.epoll as usize);
    (activity.is_on_futex, activity.epoll) = (0, 0);
    if epoll.is_null() {
        return;
    }
    let ready: Object = epoll.at(field!("eventpoll.rdllist"));
    let first: Object = ready.read_pointer(0);
    let file: Object = first.container(field!("epitem.rdllink")).read_pointer(field!("epitem.ffd.file"));
    if first != ready && socket_of(file).is_some_and(is_client) {
        activity.state = NETWORK;
    }
}

/// Its `struct sock`.
#[inline(always)]
fn socket_of(file: Object) -> Option<Object> {
    Socket::of_file(file).map(|socket| socket.object)
}

/// A server that waits for its clients is idle. An accepted socket inherits its listener's backlog.
#[inline(always)]
fn is_client(socket: Object) -> bool {
    let (family, state): (u16, u8) =
        (socket.read(field!("sock_common.skc_family")), socket.read(field!("sock_common.skc_state")));
    let flow: Object = match optional_field!("mptcp_sock.first") {
        Some(first) if socket.read::<u16>(field!("sock.sk_protocol")) == MPTCP => socket.read_pointer(first),
        _ => socket,
    };
    // IPv4 or IPv6; established, connecting, or closed by the peer.
    matches!(family, 2 | 10) && matches!(state, 1 | 2 | 8) && flow.read::<u32>(field!("sock.sk_max_ack_backlog")) == 0
}

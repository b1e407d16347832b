//! Remembers which process uses each socket, since a packet is often handled while another task runs.

use super::PacketProbe;
use crate::memory::opaque;
use crate::records::network::{Owner, TCP, UDP, state};
use crate::select::Origin;
use crate::stack::{Level, Stacks};
use crate::task::FileVisit;
use crate::{Call, Object, Task, field, select};
use aya_ebpf::bindings::{BPF_ANY, BPF_NOEXIST};
use aya_ebpf::maps::LruHashMap;

use super::socket::{AF_INET, AF_INET6, Socket, read_address};

/// The port guards against a later socket at the same address.
#[repr(C)]
struct Key {
    cgroup: u64,
    /// 0 for a TCP listener, whose entry also serves the connections that it accepts.
    socket: usize,
    port: u64,
}

#[repr(C)]
struct Entry {
    owner: Owner,
    /// Of its latest call that has made it the owner.
    stack: u32,
}

/// The process behind each socket.
#[repr(transparent)]
pub struct Owners(LruHashMap<Key, Entry>);

impl Owners {
    #[expect(clippy::new_without_default, reason = "a map is only ever a static")]
    pub const fn new() -> Self {
        Self(LruHashMap::with_max_entries(8192, 0))
    }

    /// Overwrites `owner`, with zeroes if it is not known, and gives the id of its stack.
    #[inline(always)]
    pub(super) fn find(&self, cgroup: u64, socket: Socket, protocol: u8, owner: &mut Owner) -> u32 {
        let key = Key { cgroup, socket: socket.object.0, port: socket.local_port().into() };
        let mut found = self.0.get_ptr(&key);
        if found.is_none() && protocol == TCP {
            found = self.0.get_ptr(Key { socket: 0, ..key });
        }
        // One copy from either place, since the compiler would choose between two values byte by byte, on the stack.
        static UNKNOWN: [u64; size_of::<Entry>().div_ceil(8)] = [0; _];
        let source: usize = opaque(found.map_or(UNKNOWN.as_ptr() as usize, |found| found as usize));
        // SAFETY: a map value, or as many zeroes.
        let entry: &Entry = unsafe { &*(source as *const Entry) };
        *owner = entry.owner;
        entry.stack
    }

    /// For a function whose first argument is a socket that has its peer. Gives the Traces that follow it.
    #[inline(always)]
    pub fn note_user<P: PacketProbe>(&self, call: Call, slot: u32, stacks: Stacks) -> Option<Origin> {
        let socket = Socket::typed(Object(call.arg(0)));
        self.note_caller::<P>(socket, false, (call, slot, stacks), || socket.remote_port())
    }

    #[inline(always)]
    pub fn note_sender<P: PacketProbe>(&self, call: Call, slot: u32, stacks: Stacks) {
        let (socket, message) = (Socket::typed(Object(call.arg(0))), Object(call.arg(1)));
        self.note_caller::<P>(socket, false, (call, slot, stacks), || {
            let name = Object(message.read(field!("msghdr.msg_name")));
            let named = name.non_null().and_then(|name| read_address(name, message.load(field!("msghdr.msg_namelen"))));
            named.map_or(socket.remote_port(), |(_, port)| port)
        });
    }

    #[inline(always)]
    pub fn note_binder<P: PacketProbe>(&self, call: Call, slot: u32, stacks: Stacks) {
        if call.result_after::<i32>(3) == 0 {
            let socket = Socket::at(call.arg::<Object>(0).read_pointer(field!("socket.sk")));
            self.note_caller::<P>(socket, socket.protocol() == TCP.into(), (call, slot, stacks), || 0);
        }
    }

    #[inline(always)]
    fn note_caller<P: PacketProbe>(
        &self,
        socket: Socket,
        listens: bool,
        (call, slot, stacks): (Call, u32, Stacks),
        remote_port: impl FnOnce() -> u16,
    ) -> Option<Origin> {
        let origin: Origin = P::following(select::current()?, socket.local_port(), remote_port())?;
        let stack: u32 = stacks.capture(origin, call, Level::Task, Some(Task::current()));
        self.note(Task::current(), socket, listens, stack, BPF_ANY);
        P::owner_noted(origin, slot);
        Some(origin)
    }

    #[inline(always)]
    fn note(&self, task: Task, socket: Socket, listens: bool, stack: u32, flags: u32) {
        let address = if listens { 0 } else { socket.object.0 };
        let key = Key { cgroup: socket.cgroup_id(), socket: address, port: socket.local_port().into() };
        let process = task.process();
        let name = |comm: [u8; 16]| u128::from_ne_bytes(comm);
        // SAFETY: the value is read at once.
        let known = unsafe { self.0.get(&key) };
        // A socket that sends all the time costs no write.
        if known.is_some_and(|Entry { owner, stack: known }| {
            owner.process.tid == process.tid && name(owner.process.comm) == name(process.comm) && *known == stack
        }) {
            return;
        }
        let (parent, mount_namespace) = (task.parent(), task.mount_namespace_id() as u32);
        let owner = Owner { process, parent_comm: parent.process().comm, parent_pid: parent.pid(), mount_namespace };
        // Without the entry, events name the container but no process.
        let _ = self.0.insert(&key, &Entry { owner, stack }, flags.into());
    }

    /// Notes a socket that was open before its container was selected.
    #[inline(always)]
    pub fn note_open_file<P: PacketProbe>(&self, visit: &FileVisit) {
        if let Some(task) = visit.task.non_null().map(Task)
            && let Some(file) = visit.file.non_null()
            && let Some(origin) = select::cgroup(task.cgroup_id())
            && let Some(socket) = Socket::of_file(file)
            && matches!(socket.family(), AF_INET | AF_INET6)
            && matches!(u8::try_from(socket.protocol()), Ok(TCP | UDP))
            && P::following(origin, socket.local_port(), socket.remote_port()).is_some()
        {
            self.note(task, socket, socket.state() == state::LISTEN, 0, BPF_NOEXIST);
        }
    }
}

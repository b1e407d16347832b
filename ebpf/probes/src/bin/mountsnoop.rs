//! The mount calls, old and new. Entry only notes the time: on return, the strings have been paged in.
#![no_std]
#![no_main]

use aya_ebpf::bindings::BPF_ANY;
use aya_ebpf::macros::map;
use aya_ebpf::maps::LruHashMap;
use tracelet_probes::memory::{From, Scratch, Tail, now, read_user};
use tracelet_probes::path::{AT_FDCWD, Appendix, WALK_ROOM, start_of};
use tracelet_probes::records::process::PathSettings;
use tracelet_probes::records::system::{MOUNT_TEXT_LIMIT, MountCall, mount_call as kind};
use tracelet_probes::{Call, Task, entry, exit, prefilters, seat_settings, select, stacks, syscall};

/// One byte more than is reported shows that a string was cut.
const TEXT_ROOM: usize = MOUNT_TEXT_LIMIT + 2;
const FSCONFIG_SET_BINARY: u64 = 2;

#[repr(C)]
#[derive(zerocopy::FromBytes)]
struct Record {
    mount: MountCall,
    tail: [u8; 4 * TEXT_ROOM + WALK_ROOM + 1],
}

seat_settings!(PathSettings);
prefilters!();
stacks!();

#[map]
static RECORD: Scratch<Record> = Scratch::with_slots(11);
/// When each thread's call began. A call whose entry was evicted is reported without its latency.
#[map]
static BEGAN: LruHashMap<u32, u64> = LruHashMap::with_max_entries(2048, 0);

/// `long __<arch>_sys_<call>(const struct pt_regs *regs)`, with the arguments that are strings.
macro_rules! mount_calls {
    ($($slot:literal $began:ident $ended:ident: $kind:ident, [$($text:literal),*];)*) => {$(
        #[entry]
        fn $began(_call: Call) {
            began();
        }

        #[exit(result_only)]
        fn $ended(call: Call) {
            ended(call, $slot, kind::$kind, 0 $(| 1 << $text)*);
        }
    )*};
}

mount_calls! {
    0 mount_began mount_ended: MOUNT, [0, 1, 2, 4];
    1 umount_began umount_ended: UMOUNT, [0];
    2 mount32_began mount32_ended: MOUNT, [0, 1, 2, 4];
    3 umount32_began umount32_ended: UMOUNT, [0];
    4 fsopen_began fsopen_ended: FSOPEN, [0];
    5 fsconfig_began fsconfig_ended: FSCONFIG, [2, 3];
    6 fsmount_began fsmount_ended: FSMOUNT, [];
    7 fspick_began fspick_ended: FSPICK, [1];
    8 move_began move_ended: MOVE_MOUNT, [1, 3];
    9 tree_began tree_ended: OPEN_TREE, [1];
    10 setattr_began setattr_ended: MOUNT_SETATTR, [1];
}

#[inline(always)]
fn began() {
    if select::current_cgroup().is_some() {
        let _ = BEGAN.insert(Task::current().tid(), now(), BPF_ANY.into());
    }
}

#[inline(always)]
fn ended(call: Call, slot: u32, kind: u32, texts: u8) -> Option<()> {
    let origin = select::current()?;
    let (task, registers) = (Task::current(), syscall::registers());
    let origin = WHERE.process(WHERE.values(origin, [call.result_after::<i32>(1).min(0).into()], [])?, task)?;
    let record = RECORD.take(slot)?;
    let mount = &mut record.mount;
    mount.header = stacks().header(origin, call);
    mount.process = task.process();
    (mount.call, mount.result, mount.text_unreadable) = (kind, call.result_after(1), 0);
    // SAFETY: copied at once.
    mount.latency = unsafe { BEGAN.get(task.tid()) }.map_or(0, |began| mount.header.time.saturating_sub(*began));
    let _ = BEGAN.remove(task.tid());
    let is_32_bit = syscall::is_32_bit(task);
    for (index, argument) in mount.arguments.iter_mut().enumerate() {
        *argument = syscall::argument(registers, index, is_32_bit) as u64;
    }
    if kind == kind::MOUNT_SETATTR {
        mount.attributes = read_user(mount.arguments[3] as usize).unwrap_or_default();
    }

    let mut tail = Tail::new(&mut record.tail);
    for (index, (len, &address)) in mount.text_lens.iter_mut().zip(&mount.arguments).enumerate() {
        let is_binary = kind == kind::FSCONFIG && index == 3 && mount.arguments[1] == FSCONFIG_SET_BINARY;
        *len = 0;
        if texts & (1 << index) != 0 && address != 0 && !is_binary {
            match tail.push_string::<TEXT_ROOM>(From::User(address as usize)) {
                Some(text) => *len = text as u16 + 1,
                None => mount.text_unreadable = 1,
            }
        }
    }
    let places: Option<(Option<usize>, usize)> = kind::path_places(kind);
    let wanting = places.and_then(|_| SETTINGS.filter(origin, |settings| settings.resolve != 0));
    let start = || {
        let (folder, path) = places?;
        let folder: i32 = folder.map_or(AT_FDCWD, |place| mount.arguments[place] as i32);
        start_of(task, folder, read_user(mount.arguments[path] as usize) == Some(b'/'))
    };
    Appendix::push(&mut tail, origin, wanting, start).submit(origin, record, size_of::<MountCall>());
    Some(())
}

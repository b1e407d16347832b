//! Follows the plan's reads, and puts what they reach into the record. A slot stays marked unreadable unless all succeeds.

use aya_ebpf::helpers::generated::{bpf_probe_read_kernel, bpf_probe_read_user};
use tracelet_probes::memory::{From, Tail, at_most, opaque, unbounded};
use tracelet_probes::network::socket::{AF_INET, AF_INET6, Socket};
use tracelet_probes::path::{push_entry, start_of};
use tracelet_probes::records::declared::{NONE, Read, Span, WALK_PATHLESS, action, word};
use tracelet_probes::records::network::Ends;
use tracelet_probes::{Object, Task, field};

use crate::room::{Record, Room, TEXT_ROOM, plan};
use crate::site::Site;

const HIGHEST_ERRNO: u64 = 4095;

/// `None` if a test has rejected the event.
#[inline(always)]
pub fn perform_all(mut index: usize, end: usize, site: Site, room: &mut Room) -> Option<()> {
    while index < end {
        let read: &Read = plan().reads.get(index)?;
        let value: Option<u64> = value(read, site, room);
        if read.action == action::TEST {
            value.filter(|value| *value < read.size)?;
        } else if let Some(value) = value {
            store(read, value, &mut room.record);
        }
        index = opaque(index + 1);
    }
    Some(())
}

#[inline(always)]
pub fn value(read: &Read, site: Site, room: &mut Room) -> Option<u64> {
    follow(read, site, room).map(|()| room.value)
}

/// Whose memory a pointer is taken for. A pod must not have the kernel's read by passing an address in it.
#[inline(always)]
fn source(read: &Read, step: usize, address: u64) -> Option<From> {
    if step < read.user_from.into() && address.cast_signed() < 0 {
        return Some(From::Kernel(address as usize));
    }
    (step >= read.user_from.into() || read.by_address != 0).then_some(From::User(address as usize))
}

/// Leaves the value in the room.
#[inline(never)]
fn follow(read: &Read, site: Site, room: &mut Room) -> Option<()> {
    let start: u8 = if site.has_registers() { read.register } else { read.word };
    // At a tail call, the work is yet to be done.
    if site == Site::JUMP && (start == word::RESULT || start == word::DURATION) {
        return None;
    }
    room.value = *room.words.get(usize::from(start))?;
    let (mut step, steps): (usize, usize) = (0, read.steps.into());
    while step < steps {
        let address: u64 = room.value.wrapping_add_signed((*read.offsets.get(step)?).into());
        let bytes = at_most(if step + 1 == steps { read.last_bytes.into() } else { 8 }, 8) as u32;
        let target = (&raw mut room.value).cast();
        // SAFETY: the target has eight bytes, and the helpers check the source. The shifts drop what is not overwritten.
        let result = unsafe {
            match source(read, step, address)? {
                From::Kernel(address) => bpf_probe_read_kernel(target, bytes, address as _),
                From::User(address) => bpf_probe_read_user(target, bytes, address as _),
            }
        };
        (result == 0).then_some(())?;
        step = opaque(step + 1);
    }
    let value: u64 = if read.swaps_bytes != 0 { room.value.swap_bytes() } else { room.value };
    let (value, right): (u64, u32) = (value.wrapping_shl(read.shift_left.into()), read.shift_right.into());
    let value: u64 = if read.is_signed != 0 {
        value.cast_signed().wrapping_shr(right).cast_unsigned()
    } else {
        value.wrapping_shr(right)
    };
    room.value = value.wrapping_add(read.addend);
    Some(())
}

#[inline(always)]
fn store(read: &Read, value: u64, record: &mut Record) -> Option<()> {
    match read.action {
        action::NUMBER => *record.slot(read.slot) = value,
        action::ERRNO => {
            *record.slot(read.slot) = Some(value.wrapping_neg()).filter(|errno| *errno <= HIGHEST_ERRNO).unwrap_or(0)
        }
        _ => append(read, value, record)?,
    }
    record.head.unreadable &= !1_u32.wrapping_shl(read.slot.into());
    Some(())
}

#[inline(never)]
fn append(read: &Read, value: u64, record: &mut Record) -> Option<()> {
    let (start, mut size, mut walk): (u16, u64, u8) = (record.head.used, read.size, 0);
    if read.length != NONE {
        record.is_readable(read.length).then_some(())?;
        size = size.min(record.slot(read.length).cast_signed().max(0).cast_unsigned());
    }
    let mut tail = Tail::after(&mut record.body, start.into());
    let (object, task): (Object, Task) = (Object(value as usize), Task::current());
    match read.action {
        action::STRING => {
            _ = tail.push_string_within::<TEXT_ROOM>(source(read, read.steps.into(), value)?, size as usize)?
        }
        action::BYTES if size == 0 => {}
        action::BYTES => _ = tail.push_bytes::<TEXT_ROOM>(source(read, read.steps.into(), value)?, size as usize)?,
        action::SOCKET | action::DESCRIPTOR_SOCKET => {
            let socket: Socket = if read.action == action::SOCKET {
                Socket::at(object)
            } else {
                Socket::of_file(task.file(value as u32)?)?
            };
            let ends: Ends = matches!(socket.family(), AF_INET | AF_INET6).then(|| socket.ends())?;
            tail.push_bytes::<TEXT_ROOM>(From::Kernel((&raw const ends) as usize), size_of::<Ends>())?;
        }
        _ => {
            let (entry, mount): (Object, Object) = if read.action == action::ENTRY_PATH {
                (object, Object(0))
            } else {
                let path: Object =
                    if read.action == action::PATH { object } else { start_of(task, value as i32, false)? };
                (path.read_pointer(field!("path.dentry")), path.read_pointer(field!("path.mnt")))
            };
            let is_pathless: bool = entry.non_null()?.read_pointer(field!("dentry.d_parent")) == entry
                && mount.non_null().is_some_and(|mount| mount.read_pointer(field!("vfsmount.mnt_root")) != entry);
            if is_pathless {
                let magic: u64 = entry.read_pointer(field!("dentry.d_sb")).read(field!("super_block.s_magic"));
                let file: [u64; 2] = [magic, entry.read_pointer(field!("dentry.d_inode")).read(field!("inode.i_ino"))];
                tail.push_bytes::<TEXT_ROOM>(From::Kernel((&raw const file) as usize), size_of_val(&file))?;
            }
            let pathless: usize = unbounded(if is_pathless { WALK_PATHLESS.into() } else { 0 });
            walk = push_entry(&mut tail, entry, mount) | pathless as u8;
        }
    }
    record.head.used = tail.used() as u16;
    let span = Span { start, len: record.head.used.wrapping_sub(start), walk: walk.into() };
    *record.slot(read.slot) = zerocopy::transmute!(span);
    Some(())
}

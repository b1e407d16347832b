use tracelet_core::event::json::{Object, Word};
use tracelet_core::gadgets::mountsnoop::GADGET;
use tracelet_core::text::until_nul;
use tracelet_records::system::{MOUNT_TEXT_LIMIT, MountCall, mount_call as call};
use zerocopy::FromBytes as _;

use super::mount_flags as flags;
use super::mount_flags::Names;
use crate::gadgets::decode::{flag_names, limited, write_process};
use crate::kernel::Hook;
use crate::tracer::Implementation;
use crate::{probe_object, syscall_wrappers};

pub static IMPLEMENTATION: Implementation = Implementation {
    object: probe_object!("mountsnoop"),
    hooks: &[
        Hook::new("mount_began", syscall_wrappers!("mount")),
        Hook::new("mount_ended", syscall_wrappers!("mount")),
        Hook::new("umount_began", syscall_wrappers!("umount")),
        Hook::new("umount_ended", syscall_wrappers!("umount")),
        Hook::new("fsopen_began", syscall_wrappers!("fsopen")),
        Hook::new("fsopen_ended", syscall_wrappers!("fsopen")),
        Hook::new("fsconfig_began", syscall_wrappers!("fsconfig")),
        Hook::new("fsconfig_ended", syscall_wrappers!("fsconfig")),
        Hook::new("fsmount_began", syscall_wrappers!("fsmount")),
        Hook::new("fsmount_ended", syscall_wrappers!("fsmount")),
        Hook::new("fspick_began", syscall_wrappers!("fspick")),
        Hook::new("fspick_ended", syscall_wrappers!("fspick")),
        Hook::new("move_began", syscall_wrappers!("move_mount")),
        Hook::new("move_ended", syscall_wrappers!("move_mount")),
        Hook::new("tree_began", syscall_wrappers!("open_tree")),
        Hook::new("tree_ended", syscall_wrappers!("open_tree")),
        // Since Linux 5.12.
        Hook::new("setattr_began", syscall_wrappers!("mount_setattr")).optional(),
        Hook::new("setattr_ended", syscall_wrappers!("mount_setattr")).optional(),
        // On arm64, 32-bit programs use the wrappers above.
        Hook::new("mount32_began", &["__ia32_sys_mount"]).optional(),
        Hook::new("mount32_ended", &["__ia32_sys_mount"]).optional(),
        Hook::new("umount32_began", &["__ia32_sys_umount"]).optional(),
        Hook::new("umount32_ended", &["__ia32_sys_umount"]).optional(),
    ],
    format: Some(format),
    ..Implementation::of(&GADGET)
};

fn format(record: &[u8], object: &mut Object<'_>) -> Option<()> {
    let (mount, mut tail) = MountCall::read_from_prefix(record).ok()?;
    let mut truncated = mount.text_unreadable != 0;
    let mut texts: [&[u8]; 5] = Default::default();
    for (text, len) in texts.iter_mut().zip(mount.text_lens) {
        let whole = tail.split_off(..usize::from(len))?;
        let (shown, cut) = limited(until_nul(whole), MOUNT_TEXT_LIMIT);
        (*text, truncated) = (shown, truncated || cut);
    }
    write_process(&mount.header, &mount.process, object);
    let operation = write_arguments(&mount, texts, object);
    if !matches!(mount.call, call::MOUNT | call::UMOUNT | call::FSOPEN) && mount.arguments[0] as i32 >= 0 {
        object.put("fromFd", mount.arguments[0] as i32);
    }
    if matches!(mount.call, call::FSOPEN | call::FSMOUNT | call::FSPICK | call::OPEN_TREE) && mount.result >= 0 {
        object.put("fd", mount.result);
    }
    object.put("operation", Word(operation)).put("ret", mount.result.min(0));
    object.put_some("latency", mount.latency).put_some("truncated", truncated);
    Some(())
}

/// Gives the call's name. `texts` are the arguments that are strings, each in its own place.
fn write_arguments(mount: &MountCall, texts: [&[u8]; 5], object: &mut Object<'_>) -> &'static str {
    // All but `mount` take their flags as an `int`, and the rest of the register means nothing.
    let numbers = mount.arguments.map(|argument| u64::from(argument as u32));
    let (operation, bits, names) = match mount.call {
        call::MOUNT => {
            object.put_some("source", texts[0]).put_some("target", texts[1]);
            object.put_some("fs", texts[2]).put_some("data", texts[4]);
            ("mount", flags::without_magic(mount.arguments[3]), flags::MOUNT)
        }
        call::UMOUNT => {
            object.put_some("target", texts[0]);
            ("umount", numbers[1], flags::UMOUNT)
        }
        call::FSOPEN => {
            object.put_some("fs", texts[0]);
            ("fsopen", numbers[1], flags::FSOPEN)
        }
        call::FSCONFIG => {
            let [_, _, key, value, _] = texts;
            object.put_some("data", if value.is_empty() { key.into() } else { [key, value].join(&b'=') });
            object.put_some("source", if key == b"source" { value } else { b"" });
            object.put_some("command", Word(flags::FSCONFIG_COMMANDS.get(numbers[1] as usize).unwrap_or(&"")));
            return "fsconfig";
        }
        call::FSMOUNT => {
            write_names("attributes", flag_names(numbers[2], flags::ATTRIBUTES), object);
            ("fsmount", numbers[1], flags::FSMOUNT)
        }
        call::FSPICK => {
            object.put_some("target", texts[1]);
            ("fspick", numbers[2], flags::FSPICK)
        }
        call::MOVE_MOUNT => {
            object.put_some("source", texts[1]).put_some("target", texts[3]);
            ("move_mount", numbers[4], flags::MOVE_MOUNT)
        }
        call::OPEN_TREE => {
            object.put_some("source", texts[1]);
            ("open_tree", numbers[2], flags::OPEN_TREE)
        }
        call::MOUNT_SETATTR => {
            let [set, cleared, propagation] = mount.attributes;
            object.put_some("target", texts[1]);
            let set = flag_names(set, flags::ATTRIBUTES).chain(flag_names(propagation, flags::MOUNT));
            write_names("attributes", set, object);
            write_names("clearedAttributes", flag_names(cleared, flags::ATTRIBUTES), object);
            ("mount_setattr", numbers[2], flags::SETATTR)
        }
        _ => ("unknown", 0, Names::default()),
    };
    write_names("flags", flag_names(bits, names), object);
    object.put_some("flagsRaw", bits);
    operation
}

fn write_names(key: &'static str, names: impl Iterator<Item = Word<'static>>, object: &mut Object<'_>) {
    let mut names = names.peekable();
    if names.peek().is_some() {
        object.list(key, names);
    }
}

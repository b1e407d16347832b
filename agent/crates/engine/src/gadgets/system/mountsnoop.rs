use tracelet_core::event::common::PID;
use tracelet_core::event::json::Word;
use tracelet_core::event::{Event, Key, class};
use tracelet_core::gadgets::mountsnoop::{
    ATTRIBUTES, CLEARED_ATTRIBUTES, COMMAND, DATA, FD, FLAGS, FLAGS_RAW, FROM_FD, FS, FULL_PATH, GADGET, LATENCY,
    OPERATION, RET, SOURCE, TARGET, TRUNCATED,
};
use tracelet_core::text::until_nul;
use tracelet_records::system::{MOUNT_TEXT_LIMIT, MountCall, mount_call as call};
use zerocopy::FromBytes as _;

use super::mount_flags as flags;
use super::mount_flags::Names;
use crate::gadgets::decode::{appended_path, flag_names, limited, path_from, write_process};
use crate::gadgets::process::configure_paths;
use crate::kernel::Hook;
use crate::tracer::{Implementation, Testable, plain_events};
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
    decode: Some(&decode),
    testable: Testable { numbers: &[RET.field()], process: Some(PID.field()), ..Testable::NOTHING },
    handler: &|_| Ok(plain_events(configure_paths)),
    ..Implementation::of(&GADGET)
};

fn decode(record: &[u8], event: &mut Event<'_>) -> Option<()> {
    let (mount, mut tail) = MountCall::read_from_prefix(record).ok()?;
    let mut truncated = mount.text_unreadable != 0;
    let mut texts: [&[u8]; 5] = Default::default();
    for (text, len) in texts.iter_mut().zip(mount.text_lens) {
        let whole = tail.split_off(..usize::from(len))?;
        let (shown, cut) = limited(until_nul(whole), MOUNT_TEXT_LIMIT);
        (*text, truncated) = (shown, truncated || cut);
    }
    write_process(&mount.header, &mount.process, event);
    let operation = write_arguments(&mount, texts, event);
    if let Some((start, (_, place))) = appended_path(tail).zip(call::path_places(mount.call)) {
        event.put(FULL_PATH, path_from(start, texts[place]));
    }
    if !matches!(mount.call, call::MOUNT | call::UMOUNT | call::FSOPEN) && mount.arguments[0] as i32 >= 0 {
        event.put(FROM_FD, mount.arguments[0] as i32);
    }
    if matches!(mount.call, call::FSOPEN | call::FSMOUNT | call::FSPICK | call::OPEN_TREE) && mount.result >= 0 {
        event.put(FD, mount.result);
    }
    event.put(OPERATION, Word(operation)).put(RET, mount.result.min(0));
    event.put_some(LATENCY, mount.latency).put_some(TRUNCATED, truncated);
    Some(())
}

/// Gives the call's name. `texts` are the arguments that are strings, each in its own place.
fn write_arguments(mount: &MountCall, texts: [&[u8]; 5], event: &mut Event<'_>) -> &'static str {
    // All but `mount` take their flags as an `int`, and the rest of the register means nothing.
    let numbers = mount.arguments.map(|argument| u64::from(argument as u32));
    let (operation, bits, names) = match mount.call {
        call::MOUNT => {
            event.put_some(SOURCE, texts[0]).put_some(TARGET, texts[1]);
            event.put_some(FS, texts[2]).put_some(DATA, texts[4]);
            ("mount", flags::without_magic(mount.arguments[3]), flags::MOUNT)
        }
        call::UMOUNT => {
            event.put_some(TARGET, texts[0]);
            ("umount", numbers[1], flags::UMOUNT)
        }
        call::FSOPEN => {
            event.put_some(FS, texts[0]);
            ("fsopen", numbers[1], flags::FSOPEN)
        }
        call::FSCONFIG => {
            let [_, _, key, value, _] = texts;
            event.put_some(DATA, if value.is_empty() { key.into() } else { [key, value].join(&b'=') });
            event.put_some(SOURCE, if key == b"source" { value } else { b"" });
            event.put_some(COMMAND, Word(flags::FSCONFIG_COMMANDS.get(numbers[1] as usize).unwrap_or(&"")));
            return "fsconfig";
        }
        call::FSMOUNT => {
            write_names(ATTRIBUTES, flag_names(numbers[2], flags::ATTRIBUTES), event);
            ("fsmount", numbers[1], flags::FSMOUNT)
        }
        call::FSPICK => {
            event.put_some(TARGET, texts[1]);
            ("fspick", numbers[2], flags::FSPICK)
        }
        call::MOVE_MOUNT => {
            event.put_some(SOURCE, texts[1]).put_some(TARGET, texts[3]);
            ("move_mount", numbers[4], flags::MOVE_MOUNT)
        }
        call::OPEN_TREE => {
            event.put_some(SOURCE, texts[1]);
            ("open_tree", numbers[2], flags::OPEN_TREE)
        }
        call::MOUNT_SETATTR => {
            let [set, cleared, propagation] = mount.attributes;
            event.put_some(TARGET, texts[1]);
            let set = flag_names(set, flags::ATTRIBUTES).chain(flag_names(propagation, flags::MOUNT));
            write_names(ATTRIBUTES, set, event);
            write_names(CLEARED_ATTRIBUTES, flag_names(cleared, flags::ATTRIBUTES), event);
            ("mount_setattr", numbers[2], flags::SETATTR)
        }
        _ => ("unknown", 0, Names::default()),
    };
    write_names(FLAGS, flag_names(bits, names), event);
    event.put_some(FLAGS_RAW, bits);
    operation
}

fn write_names(key: Key<class::List>, names: impl Iterator<Item = Word<'static>>, event: &mut Event<'_>) {
    let mut names = names.peekable();
    if names.peek().is_some() {
        event.list(key, names);
    }
}

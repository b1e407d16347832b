//! Every exec. A successful one is read from the new program's stack, a failed one from the caller's
//! memory on return. The kernel has touched both by then, so no argument is missed for being paged out.
#![no_std]
#![no_main]

use aya_ebpf::bindings::BPF_ANY;
use aya_ebpf::macros::map;
use aya_ebpf::maps::LruHashMap;
use tracelet_probes::memory::{From, Scratch, Tail, now, read_user, unbounded};
use tracelet_probes::path::{AT_FDCWD, WALK_ROOM, push_path, start_of};
use tracelet_probes::records::process::{EXEC_ITEM_LIMIT, EXEC_ITEMS, Exec, PathSettings};
use tracelet_probes::select::{self, Origin};
use tracelet_probes::stack::Level;
use tracelet_probes::{
    Call, Object, Task, entry, exit, field, optional_field, prefilters, seat_settings, stacks, syscall, tracepoint,
    type_size,
};

/// One byte more than is reported shows that the item was cut.
const ITEM_ROOM: usize = EXEC_ITEM_LIMIT + 2;
const TAIL_BYTES: usize = EXEC_ITEMS * ITEM_ROOM + 3 * WALK_ROOM + 2;
const OVERLAYFS_MAGIC: u64 = 0x794c_7630;
const UNSET: u32 = u32::MAX;

#[repr(C)]
#[derive(zerocopy::FromBytes)]
struct Record {
    exec: Exec,
    tail: [u8; TAIL_BYTES],
}

#[repr(C)]
#[derive(Clone, Copy)]
struct Began {
    time: u64,
    argument_count: u32,
    /// Taken while the caller's memory is still there.
    stack: u32,
}

seat_settings!(PathSettings);
prefilters!();
stacks!();

#[map]
static RECORD: Scratch<Record> = Scratch::with_slots(5);
/// By the address of the `linux_binprm`. Failed execs leave theirs to be overwritten or evicted.
#[map]
static BEGAN: LruHashMap<usize, Began> = LruHashMap::with_max_entries(4096, 0);

struct Attempt {
    time: u64,
    tid: u32,
    /// The descriptor of a failed `execveat`.
    folder: Option<i32>,
    path: From,
    /// The address of `argv[1]`, or 0 for none.
    arguments: usize,
    is_32_bit: bool,
    result: i32,
}

// int security_bprm_creds_for_exec(struct linux_binprm *bprm)
#[entry]
fn exec_began(call: Call) {
    if let Some(origin) = select::current_cgroup() {
        let program = Object(call.arg(0));
        let stack: u32 = callers_stack(origin, call);
        let began = Began { time: now(), argument_count: program.load(field!("linux_binprm.argc")), stack };
        let _ = BEGAN.insert(program.0, began, BPF_ANY.into());
    }
}

/// The caller's memory is about to go, but the parent of one that has only forked has the same.
#[inline(always)]
fn callers_stack(origin: Origin, call: Call) -> u32 {
    let task = Task::current();
    let witness: Task = if task.is_fork() && task.parent().cgroup_id() == origin.cgroup { task.parent() } else { task };
    stacks().capture(origin, call, Level::Task, Some(witness))
}

// TP_PROTO(struct task_struct *p, pid_t old_pid, struct linux_binprm *bprm)
#[tracepoint(in_task)]
fn exec_succeeded(call: Call) {
    let Some(origin) = select::current_exec() else { return };
    let program = Object(call.arg(2));
    let argument_count: u32 = program.load(field!("linux_binprm.argc"));
    // SAFETY: copied at once.
    let began =
        unsafe { BEGAN.get(program.0) }.copied().unwrap_or_else(|| Began { time: now(), argument_count, stack: 0 });
    let _ = BEGAN.remove(program.0);
    // The stack starts with argc, then argv. For a script, the kernel has put the interpreter in front.
    let stack: usize = Task::current().memory().load(field!("mm_struct.start_stack"));
    let is_32_bit = stack <= u32::MAX as usize;
    let skipped = 2 + argument_count.saturating_sub(began.argument_count) as usize;
    let attempt = Attempt {
        time: began.time,
        tid: call.arg(1),
        folder: None,
        path: From::Kernel(program.read(field!("linux_binprm.filename"))),
        arguments: stack + skipped * word_bytes(is_32_bit),
        is_32_bit,
        result: 0,
    };
    report(origin, 0, attempt, |_| began.stack);
}

// long __<arch>_sys_execve(const struct pt_regs *regs), and its three siblings
#[exit(result_only)]
fn execve_done(call: Call) {
    report_failure(call, 1, 0, false);
}

#[exit(result_only)]
fn execveat_done(call: Call) {
    report_failure(call, 2, 1, false);
}

#[exit(result_only)]
fn execve32_done(call: Call) {
    report_failure(call, 3, 0, true);
}

#[exit(result_only)]
fn execveat32_done(call: Call) {
    report_failure(call, 4, 1, true);
}

#[inline(always)]
fn report_failure(call: Call, slot: u32, path_index: usize, is_32_bit: bool) -> Option<()> {
    let result: i32 = call.result_after(1);
    if result == 0 {
        return None;
    }
    let origin = select::current_exec()?;
    let registers = syscall::registers();
    let argv = syscall::argument(registers, path_index + 1, is_32_bit);
    let has_arguments = read_word(argv, is_32_bit).is_some_and(|first| first != 0);
    let attempt = Attempt {
        time: now(),
        tid: Task::current().tid(),
        folder: (path_index == 1).then(|| syscall::argument(registers, 0, is_32_bit) as i32),
        path: From::User(syscall::argument(registers, path_index, is_32_bit)),
        arguments: if has_arguments { argv + word_bytes(is_32_bit) } else { 0 },
        is_32_bit,
        result,
    };
    report(origin, slot, attempt, |origin| stacks().capture(origin, call, Level::Task, Some(Task::current())))
}

#[inline(always)]
fn report(origin: Origin, slot: u32, attempt: Attempt, stack: impl FnOnce(Origin) -> u32) -> Option<()> {
    let task = Task::current();
    let origin = WHERE.process(WHERE.values(origin, [attempt.result.into(), task.parent().pid().into()], [])?, task)?;
    let record = RECORD.take(slot)?;
    let exec = &mut record.exec;
    let stack: u32 = stack(origin);
    exec.header = origin.header(task).with_stack(stack);
    exec.header.time = attempt.time;
    exec.process = task.process();
    exec.process.tid = attempt.tid;
    exec.parent = task.parent().process();
    exec.result = attempt.result;
    exec.login_uid = optional_field!("task_struct.loginuid").map_or(UNSET, |offset| task.0.load(offset));
    exec.session = optional_field!("task_struct.sessionid").map_or(UNSET, |offset| task.0.load(offset));
    exec.upper_layer = (attempt.result == 0 && in_upper_layer(task)).into();
    exec.parent_upper_layer = in_upper_layer(task.parent()).into();

    let mut tail = Tail::new(&mut record.tail);
    exec.incomplete = push_items(&mut tail, &attempt).is_none().into();
    exec.items_len = tail.used() as u16;
    exec.cwd_len = 0;
    let (short, mut walks): (usize, [u8; 2]) = (tail.used(), [0; 2]);
    let resolves = |settings: &PathSettings| settings.resolve != 0;
    if SETTINGS.filter(origin, resolves).is_some() {
        walks[0] = push_path(&mut tail, task.working_directory());
        exec.cwd_len = tail.used() as u16 - exec.items_len;
        walks[1] = push_path(&mut tail, task.executable().at(field!("file.f_path")));
        if let Some(start) =
            attempt.folder.filter(|folder| *folder != AT_FDCWD).and_then(|it| start_of(task, it, false))
        {
            tail.push_byte(0);
            let walk: u8 = push_path(&mut tail, start);
            tail.push_byte(walk);
        }
    }
    let (whole, walks): (usize, usize) = (unbounded(tail.used()), unbounded(u16::from_ne_bytes(walks).into()));
    let cwd_len: u16 = exec.cwd_len;
    origin.each(|seat| {
        let (walks, cwd_len, len): (usize, u16, usize) =
            if SETTINGS.hold(seat, resolves) { (walks, cwd_len, whole) } else { (0, 0, short) };
        [record.exec.cwd_walk, record.exec.exe_walk] = (walks as u16).to_ne_bytes();
        record.exec.cwd_len = cwd_len;
        seat.submit_prefix(record, size_of::<Exec>() + unbounded(len));
    });
    Some(())
}

/// `None` unless the list was read to its end.
#[inline(always)]
fn push_items(tail: &mut Tail<'_, TAIL_BYTES>, attempt: &Attempt) -> Option<()> {
    tail.push_string::<ITEM_ROOM>(attempt.path)?;
    if attempt.arguments == 0 {
        return Some(());
    }
    for index in 0..EXEC_ITEMS {
        let item = read_word(attempt.arguments + index * word_bytes(attempt.is_32_bit), attempt.is_32_bit)?;
        if item == 0 {
            return Some(());
        }
        if index + 1 < EXEC_ITEMS {
            tail.push_string::<ITEM_ROOM>(From::User(item))?;
        }
    }
    None
}

#[inline(always)]
fn word_bytes(is_32_bit: bool) -> usize {
    if is_32_bit { 4 } else { 8 }
}

#[inline(always)]
fn read_word(address: usize, is_32_bit: bool) -> Option<usize> {
    if is_32_bit { read_user::<u32>(address).map(|word| word as usize) } else { read_user(address) }
}

#[inline(always)]
fn in_upper_layer(task: Task) -> bool {
    let (embedded, upper): (u32, u32) = optional_field!("ovl_inode.vfs_inode|overlay/ovl_inode.vfs_inode")
        .zip(optional_field!("ovl_inode.__upperdentry|overlay/ovl_inode.__upperdentry"))
        // Modules have no BTF before 5.11, and may lack it later. The dentry has followed the inode since 4.13.
        .unwrap_or((0, type_size!("inode")));
    let Some(inode) = task.executable_inode() else { return false };
    inode.follow(field!("inode.i_sb")).load::<u64>(field!("super_block.s_magic")) == OVERLAYFS_MAGIC
        && !task.executable().read_pointer(field!("file.f_inode")).container(embedded).read_pointer(upper).is_null()
}

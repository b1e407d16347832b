//! Unwinds the current thread by the rules that the agent has given.

use aya_ebpf::EbpfContext;
use aya_ebpf::bindings::BPF_F_USER_STACK;
use aya_ebpf::helpers::generated::bpf_get_stack;
use aya_ebpf::maps::{LruHashMap, RingBuf};
use tracelet_records::stack::{Cursor, Interpreter, Rule, RuleKey, SnapshotEnd, Stack, USER_FRAMES, mix};

use super::registers::{Saved, thread_pointer};
use super::{python, snapshot};
use crate::Task;
use crate::memory::{opaque, read_user_or_zero, unbounded};
use crate::seat::{BySeat, Seat};

/// Declares `unwinder()`, for an object with one seat. The agent makes a seat's maps only once its Trace asks for stacks.
#[macro_export]
macro_rules! unwinder {
    () => {
        #[inline(always)]
        fn unwinder() -> $crate::stack::Unwinder {
            use aya_ebpf::macros::map;
            use aya_ebpf::maps::{LruHashMap, RingBuf};
            use $crate::records::stack::{INTERPRETERS, Interpreter, RULES, Rule, RuleKey, SNAPSHOT_RING_BYTES};
            use $crate::seat::BySeat;

            #[map]
            static RULES_BY_SEAT: BySeat<LruHashMap<RuleKey, Rule>> = BySeat(LruHashMap::with_max_entries(RULES, 0));
            #[map]
            static INTERPRETERS_BY_SEAT: BySeat<LruHashMap<u64, Interpreter>> =
                BySeat(LruHashMap::with_max_entries(INTERPRETERS, 0));
            #[map]
            static SNAPSHOTS_BY_SEAT: BySeat<RingBuf> = BySeat(RingBuf::with_byte_size(SNAPSHOT_RING_BYTES, 0));
            $crate::stack::Unwinder {
                rules: &RULES_BY_SEAT,
                interpreters: &INTERPRETERS_BY_SEAT,
                snapshots: &SNAPSHOTS_BY_SEAT,
            }
        }
    };
}

#[derive(Clone, Copy)]
pub struct Unwinder {
    pub rules: &'static BySeat<LruHashMap<RuleKey, Rule>>,
    /// By space.
    pub interpreters: &'static BySeat<LruHashMap<u64, Interpreter>>,
    pub snapshots: &'static BySeat<RingBuf>,
}

/// What the loops work on. In a map it takes none of the stack, and the verifier has nothing to remember of it.
#[repr(C)]
#[derive(zerocopy::FromBytes)]
pub struct Workspace {
    key: RuleKey,
    end: SnapshotEnd,
    thread_pointer: u64,
    python_frame: python::RawFrame,
}

impl Unwinder {
    /// Fills all of `stack` that follows its image, and gives a hash of the whole.
    #[inline(always)]
    pub fn fill(
        self,
        stack: &mut Stack,
        workspace: &mut Workspace,
        seat: Seat,
        context: &impl EbpfContext,
        with_user: bool,
        with_kernel: bool,
    ) -> u64 {
        (stack.snapshot, stack.user[0], stack.kernel[0], stack.python[0].code) = (0, 0, 0, 0);
        workspace.key.space = stack.image.space();
        if with_user {
            workspace.thread_pointer = thread_pointer(Task::current());
            if self.unwind(stack, workspace, seat).is_none() {
                by_frame_pointers(context, &mut stack.user, BPF_F_USER_STACK);
            }
            // SAFETY: the agent replaces an entry and never changes it, and a removed one outlives this run.
            if let Some(found) = self.interpreters.of(seat).and_then(|all| unsafe { all.get(&workspace.key.space) }) {
                python::walk(found, workspace.thread_pointer, &mut workspace.python_frame, &mut stack.python);
            }
        }
        if with_kernel {
            by_frame_pointers(context, &mut stack.kernel, 0);
        }
        let process: u64 = mix(mix(workspace.key.space, stack.image.local_pid.into()), stack.snapshot);
        let native: u64 = hash(hash(process, &stack.user, |&pc| [pc, 0]), &stack.kernel, |&pc| [pc, 0]);
        hash(native, &stack.python, |&frame| zerocopy::transmute!(frame))
    }

    /// `None` if the frames are neither all there nor in a snapshot.
    #[inline(always)]
    fn unwind(self, stack: &mut Stack, workspace: &mut Workspace, seat: Seat) -> Option<()> {
        let Workspace { key, end, thread_pointer, .. } = workspace;
        end.cursor = Saved::of_current().read_into(&mut end.registers)?;
        let rules: &LruHashMap<RuleKey, Rule> = self.rules.of(seat)?;
        if !follow_rules(rules, key, &mut end.cursor, &mut stack.user) {
            let tops: [u64; 2] = [stack.image.stack_start, *thread_pointer];
            stack.snapshot = snapshot::send(self.snapshots.of(seat)?, rules, key, end, tops)?;
        }
        Some(())
    }
}

/// False if it stops for want of a rule. `key` and `cursor` then are those of the last frame.
#[inline(always)]
fn follow_rules(
    rules: &LruHashMap<RuleKey, Rule>,
    key: &mut RuleKey,
    cursor: &mut Cursor,
    frames: &mut [u64; USER_FRAMES],
) -> bool {
    key.address = cursor.pc;
    frames[0] = cursor.pc;
    #[expect(clippy::needless_range_loop, reason = "the verifier follows a counter to its end, but not a pointer")]
    for depth in 1..USER_FRAMES {
        frames[depth] = 0;
        // SAFETY: as for an interpreter.
        let Some(rule) = (unsafe { rules.get(&*key) }) else { return false };
        *cursor = rule.apply(*cursor, read_user_or_zero);
        frames[depth] = cursor.pc;
        if cursor.pc == 0 {
            break;
        }
        key.address = cursor.pc - 1;
    }
    true
}

#[inline(always)]
pub(super) fn by_frame_pointers(context: &impl EbpfContext, frames: &mut [u64], flags: u32) {
    // SAFETY: the room and its size belong together. The helper zeroes what it does not fill.
    unsafe { bpf_get_stack(context.as_ptr(), frames.as_mut_ptr().cast(), size_of_val(frames) as u32, flags.into()) };
}

/// Of the items before the first whose first word is zero.
#[inline(always)]
fn hash<T, const N: usize>(seed: u64, items: &[T; N], words: impl Fn(&T) -> [u64; 2]) -> u64 {
    let mut hash: u64 = seed;
    // The end is hidden, so that the compiler does not unroll the loop.
    for item in items.iter().take(opaque(N)) {
        let [first, second] = words(item);
        if first == 0 {
            break;
        }
        hash = mix(hash.wrapping_add(second.rotate_left(17)), first);
    }
    unbounded(hash as usize) as u64
}

//! Room to build records in, for programs that can be preempted or interrupted by themselves: those on cgroups, on sockets
//! and on a process's own functions.

use core::ops::{Deref, DerefMut};

use aya_ebpf::maps::PerCpuArray;

use crate::memory::atomic_add;

/// One for each run that can be under way on a CPU at one time. A further one is counted as lost.
const SLOTS: u32 = 8;

#[repr(C)]
struct Slot<T> {
    users: u64,
    record: T,
}

impl<T> Slot<T> {
    #[inline(always)]
    fn add_users(&mut self, change: i64) -> u64 {
        // SAFETY: a map value.
        unsafe {
            atomic_add(&raw mut self.users, change as u64);
            (&raw const self.users).read_volatile()
        }
    }
}

/// Declare it with `#[map]`.
#[repr(transparent)]
pub struct Slots<T>(PerCpuArray<Slot<T>>);

impl<T> Slots<T> {
    #[expect(clippy::new_without_default, reason = "a map is only ever a static")]
    pub const fn new() -> Self {
        Self(PerCpuArray::with_max_entries(SLOTS, 0))
    }

    /// It still holds an earlier record.
    #[inline(always)]
    pub fn claim(&self) -> Option<Claimed<'_, T>> {
        for index in 0..SLOTS {
            // SAFETY: only `users` is touched until it shows that no other run has the slot.
            let slot = unsafe { &mut *self.0.get_ptr_mut(index)? };
            if slot.add_users(1) == 1 {
                return Some(Claimed(slot));
            }
            slot.add_users(-1);
        }
        None
    }
}

pub struct Claimed<'a, T>(&'a mut Slot<T>);

impl<T> Deref for Claimed<'_, T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        &self.0.record
    }
}

impl<T> DerefMut for Claimed<'_, T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut T {
        &mut self.0.record
    }
}

impl<T> Drop for Claimed<'_, T> {
    #[inline(always)]
    fn drop(&mut self) {
        self.0.add_users(-1);
    }
}

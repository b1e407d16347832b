//! Memory that the 512-byte stack cannot hold, and copies into it that the verifier accepts.

use core::cell::UnsafeCell;
use core::mem::MaybeUninit;

use aya_ebpf::helpers::generated;
use aya_ebpf::maps::PerCpuArray;
use zerocopy::FromBytes;

/// Per-CPU room to build a record in; declare it with `#[map]`. One program can interrupt another,
/// so each program of an object takes its own slot.
#[repr(transparent)]
pub struct Scratch<T>(PerCpuArray<T>);

impl<T: FromBytes> Scratch<T> {
    pub const fn with_slots(slots: u32) -> Self {
        Self(PerCpuArray::with_max_entries(slots, 0))
    }

    /// Still holds the previous record.
    #[inline(always)]
    pub fn take(&self, slot: u32) -> Option<&'static mut T> {
        // SAFETY: the slot belongs to this CPU and this program, which the kernel never nests.
        self.0.get_ptr_mut(slot).map(|room| unsafe { &mut *room })
    }
}

/// A value that the agent changes while the probe runs. See [`settings!`](crate::settings).
#[repr(transparent)]
pub struct Live<T>(UnsafeCell<MaybeUninit<T>>);

// SAFETY: probes only read it.
unsafe impl<T> Sync for Live<T> {}

impl<T: FromBytes> Live<T> {
    pub const fn zeroed() -> Self {
        Self(UnsafeCell::new(MaybeUninit::zeroed()))
    }

    #[inline(always)]
    pub fn get(&self) -> &T {
        // SAFETY: any bytes are a valid `T`. The address is hidden, or the compiler would assume zeroes.
        unsafe { &*(opaque(self.0.get() as usize) as *const T) }
    }
}

/// Declares `SETTINGS` for a gadget whose Traces do not share its programs. It fills them through
/// `Probe::write_settings`.
#[macro_export]
macro_rules! settings {
    ($type:ty) => {
        #[unsafe(link_section = ".data.settings")]
        #[unsafe(no_mangle)]
        static SETTINGS: $crate::memory::Live<$type> = $crate::memory::Live::zeroed();
    };
}

/// Hides what the compiler knows of a value, so that it keeps a bounds check that the verifier needs.
#[inline(always)]
pub fn opaque(mut value: usize) -> usize {
    // SAFETY: no instruction is emitted.
    unsafe { core::arch::asm!("/* {0} */", inout(reg) value, options(nostack, preserves_flags)) };
    value
}

/// Makes the verifier forget what it knows of a number. In a loop it would otherwise follow each range
/// that the number can have as a path of its own.
#[inline(always)]
pub fn unbounded(mut value: usize) -> usize {
    #[unsafe(link_section = ".data.unknown")]
    #[unsafe(no_mangle)]
    static UNKNOWN: Live<u64> = Live::zeroed();

    // SAFETY: a valid reference.
    let unknown: u64 = unsafe { core::ptr::read_volatile(UNKNOWN.get()) };
    // SAFETY: touches one register, and leaves it as it was.
    unsafe { core::arch::asm!("{0} ^= {1}", "{0} ^= {1}", inout(reg) value, in(reg) unknown, options(nostack)) };
    value
}

/// A kernel pointer as a number, on which the verifier allows any arithmetic.
#[inline(always)]
pub fn as_number(pointer: usize) -> usize {
    crate::Object((&raw const pointer) as usize).read(0)
}

/// `value`, capped in a way that the verifier can follow.
#[inline(always)]
pub fn at_most(value: usize, limit: usize) -> usize {
    let mut value = value;
    // SAFETY: touches one register. Written out, since the compiler may compare one copy and use another.
    unsafe {
        core::arch::asm!("if {0} <= {1} goto +1", "{0} = {1}", inout(reg) value, in(reg) limit, options(nostack));
    }
    value
}

/// Adds to a counter in a map value that other CPUs also write.
///
/// # Safety
/// `counter` points into a map value.
#[inline(always)]
pub unsafe fn atomic_add(counter: *mut u64, amount: u64) {
    // SAFETY: the caller's promise. The BPF target of `core` has no atomic add.
    unsafe {
        core::arch::asm!("lock *(u64 *)({0} + 0) += {1}", in(reg) counter, inout(reg) amount => _, options(nostack))
    };
}

/// Where a copy comes from.
#[derive(Clone, Copy)]
pub enum From {
    User(usize),
    Kernel(usize),
}

/// Gives the length with its NUL, or a negative errno.
///
/// # Safety
/// `target` has `room` bytes.
#[inline(always)]
pub(crate) unsafe fn copy_string(target: *mut u8, room: usize, from: From) -> i64 {
    // SAFETY: the caller's promise, and the helpers check the source.
    unsafe {
        match from {
            From::User(address) => generated::bpf_probe_read_user_str(target.cast(), room as u32, address as _),
            From::Kernel(address) => generated::bpf_probe_read_kernel_str(target.cast(), room as u32, address as _),
        }
    }
}

/// The variable part of a record, filled from the front.
pub struct Tail<'a, const N: usize> {
    bytes: &'a mut [u8; N],
    len: usize,
}

impl<'a, const N: usize> Tail<'a, N> {
    #[inline(always)]
    pub fn new(bytes: &'a mut [u8; N]) -> Self {
        Self::after(bytes, 0)
    }

    /// One whose first `len` bytes are taken.
    #[inline(always)]
    pub fn after(bytes: &'a mut [u8; N], len: usize) -> Self {
        Self { bytes, len }
    }

    #[inline(always)]
    pub fn used(&self) -> usize {
        self.len
    }

    /// The length, of which the verifier then knows nothing. That of Linux 5.10 follows a branch that a known range
    /// rules out, and refuses what it finds there.
    #[inline(always)]
    pub fn used_unbounded(&mut self) -> usize {
        self.len = unbounded(self.len);
        self.len
    }

    /// Appends a C string of at most `ROOM - 1` bytes and its NUL, and gives the length without the NUL.
    /// `None`, and nothing appended, when it cannot be read or the tail is full.
    #[inline(always)]
    pub fn push_string<const ROOM: usize>(&mut self, from: From) -> Option<usize> {
        self.push_string_within::<ROOM>(from, ROOM)
    }

    /// The same with less `room`.
    #[inline(always)]
    pub fn push_string_within<const ROOM: usize>(&mut self, from: From, room: usize) -> Option<usize> {
        // SAFETY: the target has `ROOM` bytes.
        let written: i64 = unsafe { copy_string(self.room::<ROOM>()?, room.min(ROOM), from) };
        // Older kernels write the NUL of an empty user string, but do not count it.
        let written = usize::try_from(written).ok()?.max(1);
        self.len = unbounded(self.len + written);
        Some(written - 1)
    }

    /// Appends `len` bytes, or `ROOM` if that is less, and gives how many.
    #[inline(always)]
    pub fn push_bytes<const ROOM: usize>(&mut self, from: From, len: usize) -> Option<usize> {
        let target = self.room::<ROOM>()?.cast();
        let len = at_most(len, ROOM);
        // SAFETY: `target` has `ROOM` bytes, and the helpers check the source.
        let result = unsafe {
            match from {
                From::User(address) => generated::bpf_probe_read_user(target, len as u32, address as _),
                From::Kernel(address) => generated::bpf_probe_read_kernel(target, len as u32, address as _),
            }
        };
        (result == 0).then(|| {
            self.len = unbounded(self.len + len);
            len
        })
    }

    #[inline(always)]
    pub fn push_byte(&mut self, byte: u8) {
        if let Some(target) = self.room::<1>() {
            // SAFETY: `target` has that byte.
            unsafe { target.write(byte) };
            self.len = unbounded(self.len + 1);
        }
    }

    /// The first byte, which is stale if nothing was appended.
    #[inline(always)]
    pub fn first(&self) -> u8 {
        self.bytes[0]
    }

    #[inline(always)]
    fn room<const ROOM: usize>(&mut self) -> Option<*mut u8> {
        let last_start = const { N - ROOM };
        (self.len <= last_start).then(|| self.bytes.as_mut_ptr().wrapping_add(at_most(self.len, last_start)))
    }
}

/// A value in the current process's memory.
#[inline(always)]
pub fn read_user<T: FromBytes>(address: usize) -> Option<T> {
    // SAFETY: the helper checks the address, and any bytes are a valid `T`.
    unsafe { aya_ebpf::helpers::bpf_probe_read_user(address as *const T) }.ok()
}

/// The same, but zeroes if it cannot be read, which spares the verifier a branch.
#[inline(always)]
pub fn read_user_or_zero<T: FromBytes>(address: u64) -> T {
    let mut value = MaybeUninit::<T>::uninit();
    // SAFETY: the helper checks the address and writes zeroes when it fails, and any bytes are a valid `T`.
    unsafe {
        generated::bpf_probe_read_user(value.as_mut_ptr().cast(), size_of::<T>() as u32, address as _);
        value.assume_init()
    }
}

/// Nanoseconds since boot, the clock of every record.
#[inline(always)]
pub fn now() -> u64 {
    // SAFETY: takes no arguments.
    unsafe { generated::bpf_ktime_get_boot_ns() }
}

#[inline(always)]
pub fn has_bit<const N: usize>(bits: &[u8; N], index: usize) -> bool {
    bits.get(at_most(index / 8, N - 1)).is_some_and(|byte| byte >> (index % 8) & 1 != 0)
}

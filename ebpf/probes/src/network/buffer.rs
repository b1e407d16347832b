//! A packet, as a program on a cgroup or a socket is given it.

use core::mem::MaybeUninit;

use aya_ebpf::bindings::__sk_buff;
use aya_ebpf::helpers::generated::bpf_skb_load_bytes;
use zerocopy::FromBytes;

use super::socket::Socket;
use crate::Object;
use crate::memory::{as_number, at_most};
use crate::records::headers::Bytes;

/// The program's context.
#[derive(Clone, Copy)]
pub struct Buffer(pub *mut __sk_buff);

impl Bytes for Buffer {
    #[inline(always)]
    fn get<T: FromBytes>(self, offset: u32) -> Option<T> {
        let mut value = MaybeUninit::<T>::uninit();
        // SAFETY: the helper fills `value` when it succeeds, and any bytes are a valid `T`.
        unsafe {
            let result = bpf_skb_load_bytes(self.0.cast(), offset, value.as_mut_ptr().cast(), size_of::<T>() as u32);
            (result == 0).then(|| value.assume_init())
        }
    }
}

impl Buffer {
    #[inline(always)]
    pub fn length(self) -> u32 {
        // SAFETY: the program's context.
        unsafe { (&raw const (*self.0).len).read_volatile() }
    }

    /// For a program on a cgroup. Always a full socket: the listener, until a handshake is complete.
    #[inline(always)]
    pub fn socket(self) -> Socket {
        // SAFETY: the program's context.
        let pointer: usize = unsafe { (&raw const (*self.0).__bindgen_anon_2).cast::<usize>().read_volatile() };
        Socket::at(Object(as_number(pointer)))
    }

    /// Copies `length` bytes, or as many as fit, and gives how many that is. Unless `N` is 0, `length` must not be.
    #[inline(always)]
    pub fn copy<const N: usize>(self, offset: u32, length: u32, target: &mut [u8; N]) -> Option<usize> {
        let Some(last) = N.checked_sub(1) else { return Some(0) };
        // The verifier must see that the length is not 0.
        let length: usize = at_most((length as usize).wrapping_sub(1), last) + 1;
        // SAFETY: `target` has room for `length` bytes.
        let result = unsafe { bpf_skb_load_bytes(self.0.cast(), offset, target.as_mut_ptr().cast(), length as u32) };
        (result == 0).then_some(length)
    }
}

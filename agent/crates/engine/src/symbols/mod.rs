//! What a container's files say about its code: the names of functions, and how to unwind them. The files are
//! untrusted: they may be malformed or huge, lie behind links, or be on a file system that never answers. They are
//! therefore read in bounded pieces, by a [`Helper`].

pub(crate) mod cfi;
mod cpp;
mod debug_file;
pub(crate) mod demangle;
pub(crate) mod elf;
pub(crate) mod files;
pub(crate) mod functions;
pub(crate) mod go;
mod helper;
pub(crate) mod instructions;
pub mod kernel;
pub(crate) mod module;
pub(crate) mod perf_map;
pub(crate) mod process;
#[cfg(any(test, feature = "fuzzing"))]
pub(crate) mod samples;

pub use helper::Helper;
pub use kernel::KernelSymbols;

pub const UNKNOWN: &str = "[unknown]";

/// Where each frame is executing. An outer frame holds the address after its call, which may lie in
/// the next function.
pub fn addresses(frames: &[u64]) -> impl Iterator<Item = u64> {
    let used = frames.iter().take_while(|&&address| address != 0);
    used.enumerate().map(|(depth, address)| address - u64::from(depth > 0))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn outer_frames_are_looked_up_at_their_call() {
        assert_eq!(addresses(&[100, 200, 0, 7]).collect::<Vec<_>>(), [100, 199]);
    }
}

//! Giving memory back after a load or a run.

/// Returns freed heap to the kernel, which glibc otherwise keeps.
pub fn release_free_memory() {
    #[cfg(target_env = "gnu")]
    // SAFETY: has no preconditions.
    unsafe {
        libc::malloc_trim(0);
    }
}

/// Keeps glibc to one heap, so that [`release_free_memory`] reaches what any thread has freed.
pub fn use_one_heap() {
    #[cfg(target_env = "gnu")]
    // SAFETY: has no preconditions.
    unsafe {
        libc::mallopt(libc::M_ARENA_MAX, 1);
    }
}

/// Where a node gives huge pages to every program, the kernel would fill the holes of [`release_free_memory`] again,
/// 2 MiB at a time.
pub fn use_small_pages() {
    // A refusal costs only memory.
    let _ = rustix::thread::disable_transparent_huge_pages(true);
}

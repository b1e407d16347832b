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

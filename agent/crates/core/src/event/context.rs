//! The fields that the parameters `ancestry` and `stack` add to any event.

/// The key of the parameter that adds [`ANCESTRY_FIELDS`].
pub const ANCESTRY: &str = "ancestry";

/// The key of the parameter that adds [`STACK_FIELDS`].
pub const STACK: &str = "stack";

crate::fields! {
    pub ANCESTRY_FIELDS:
    USER: Text = "user", "The name of `uid` in the container's `/etc/passwd`", column(8), needs(ANCESTRY);
    GROUP: Text = "group", "The name of `gid` in the container's `/etc/group`", needs(ANCESTRY);
    ORIGIN: Text = "origin", "What started the outermost ancestor: `entrypoint`, `exec`, `probe` or `hook`",
        column(10), one_of(&["entrypoint", "exec", "probe", "hook"]), needs(ANCESTRY);
    ANCESTORS: Objects = "ancestors", "`pid` and `comm` of each ancestor within the container, parent first",
        column(20), needs(ANCESTRY);
}

crate::fields! {
    pub ANCESTOR_FIELDS:
    ANCESTOR_PID: Integer = "ancestors"."pid", "An ancestor's process id, as the host sees it", needs(ANCESTRY);
    ANCESTOR_COMM: Text = "ancestors"."comm", "Its name when it started its child", needs(ANCESTRY);
}

crate::fields! {
    pub STACK_FIELDS:
    USER_STACK: Stack = "userStack", "The process's functions, innermost first", column(32), needs(STACK);
    KERNEL_STACK: Stack = "kernelStack", "The kernel's functions, innermost first", column(32), needs(STACK);
}

//! The fields of the process behind an event, which most gadgets have.

crate::fields! {
    pub FIELDS:
    MOUNT_NAMESPACE: Integer = "mountnsid", "Inode number of the mount namespace";
    PID: Integer = "pid", "Process id, as the host sees it", column(7);
    TID: Integer = "tid", "Thread id, as the host sees it";
    COMM: Text = "comm", "Task name, at most 15 bytes", column(15);
    UID: Integer = "uid", "User id, as the host sees it";
    GID: Integer = "gid", "Group id, as the host sees it";
}

//! The fields that many gadgets share.

use super::Field;

pub const MOUNT_NAMESPACE: Field = Field::new("mountnsid", "Inode number of the mount namespace");

pub const PID: Field = Field::new("pid", "Process id, as the host sees it").column(7);

pub const TID: Field = Field::new("tid", "Thread id, as the host sees it");

pub const COMM: Field = Field::new("comm", "Task name, at most 15 bytes").column(15);

pub const UID: Field = Field::new("uid", "User id, as the host sees it");

pub const GID: Field = Field::new("gid", "Group id, as the host sees it");

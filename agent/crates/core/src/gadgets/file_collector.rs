//! The description of `file-collector`.

use super::Gadget;
use crate::event::common::{COMM, GID, MOUNT_NAMESPACE, PID, TID, UID};

crate::fields! {
    FIELDS:
    PID;
    COMM;
    FD: Integer = "fd", "The descriptor", column(4);
    FILE_TYPE: Text = "fileType", "`regular`, `directory`, `socket`, `pipe`, `char`, `block`, `link` or `other`", column(9),
        one_of(&["regular|file", "directory|dir", "socket", "pipe|fifo", "char", "block", "link", "other"]);
    SIZE: Bytes = "size", "The file's size", column(7);
    DELETED: Flag = "deleted", "Set for a file that was deleted, and takes room until it is closed", column(7);
    PATH: Text = "path", "From the container's root; or as in `/proc`, such as `socket:[1234]`", column(48);
    FLAGS: List = "flags", "Names such as `O_WRONLY` and `O_APPEND`", keyword();
    OFFSET: Integer = "offset", "The position of the next read or write";
    INODE: Integer = "inode", "Its inode number";
    TID;
    UID;
    GID;
    MOUNT_NAMESPACE;
}

/// The description.
pub static GADGET: Gadget = Gadget {
    name: "file-collector",
    summary: "The files, sockets and pipes that are open now.",
    notes: "There is a row for each descriptor of each process. `-F deleted==true` finds what fills a disk that `du` shows \
        as empty. A file that is only mapped has no descriptor, and is not listed.",
    fields: FIELDS,
    ..Gadget::SNAPSHOT
};

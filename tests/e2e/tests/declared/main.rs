//! CustomGadgets in a cluster. Some of the tests restart an agent, so they run one at a time.

mod lifecycle;
mod programs;
mod users;

use tracelet_e2e::*;

fn deletes() -> Value {
    let fields = json!({"file": {"from": "dentry.d_name.name", "as": "string"}, "ret": {"from": "return", "as": "errno"}, "latency": {"from": "duration"}});
    json!({"summary": "Files as they are deleted.", "probes": [{"function": "vfs_unlink", "fields": fields}]})
}

/// A script that deletes a file of this name. An overlay would call the function twice.
fn deleting(name: &str) -> String {
    format!("touch /dev/shm/{name} && /bin/rm /dev/shm/{name}")
}

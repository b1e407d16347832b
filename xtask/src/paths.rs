//! Where things live. Tools, guest disks and clusters are cached outside the checkout.

use std::env;
use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};

pub fn checkout() -> &'static Path {
    let xtask = Path::new(env!("CARGO_MANIFEST_DIR"));
    xtask.parent().unwrap_or(xtask)
}

/// A short name that no other checkout on this machine has.
pub fn checkout_id() -> String {
    let name = checkout().file_name().unwrap_or_default().to_string_lossy();
    let name: String = name.chars().filter(char::is_ascii_alphanumeric).take(12).collect();
    format!("{name}-{}", &sha256(checkout().as_os_str().as_encoded_bytes())[..6])
}

pub fn cache() -> PathBuf {
    env::var_os("XDG_CACHE_HOME")
        .filter(|folder| !folder.is_empty())
        .map(PathBuf::from)
        .unwrap_or_else(|| env::home_dir().unwrap_or_else(env::temp_dir).join(".cache"))
        .join("tracelet")
}

pub fn dist() -> PathBuf {
    checkout().join("target/dist")
}

pub fn sha256(bytes: &[u8]) -> String {
    format!("{:x}", Sha256::digest(bytes))
}

use std::fs;
use std::ops::Deref;

use anyhow::Result;

use super::{Boot, Guest, Kernel, Processor};
use crate::archive::Archive;
use crate::cluster::private_folder;
use crate::daemon::{self, Lifetime};
use crate::shell::step;

/// A guest with no Kubernetes, powered off when dropped.
pub struct LoneGuest(Guest);

impl LoneGuest {
    pub fn boot(name: &str, kernel: Kernel, processor: Processor) -> Result<Self> {
        let folder = private_folder(name);
        daemon::clear(&folder)?;
        fs::create_dir_all(&folder)?;
        let boot = Boot {
            kernel,
            processor,
            systemd: false,
            address: "10.0.2.15".into(),
            ssh_port: daemon::free_ports(&folder, 1)?,
            forwards: Vec::new(),
            files: Archive::new(),
            lifetime: Lifetime::Command,
        };
        let guest = Self(Guest { folder, name: name.into() });
        step("Starting a guest", || guest.0.boot(boot))?;
        Ok(guest)
    }
}

impl Deref for LoneGuest {
    type Target = Guest;

    fn deref(&self) -> &Guest {
        &self.0
    }
}

impl Drop for LoneGuest {
    fn drop(&mut self) {
        if let Err(error) = daemon::clear(&self.folder) {
            eprintln!("warning: {error:#}");
        }
    }
}

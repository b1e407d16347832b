//! The last good GadgetConfig, kept on the node so that it outlives the agent.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::{fs, io};

use tracelet_core::api::GadgetConfigSpec;

pub struct NodeCopy {
    path: PathBuf,
}

impl NodeCopy {
    pub fn new(state_folder: &Path) -> Self {
        Self { path: state_folder.join("gadgetconfig.json") }
    }

    pub fn load(&self) -> Option<GadgetConfigSpec> {
        let read = fs::read(&self.path).and_then(|bytes| Ok(serde_json::from_slice(&bytes)?));
        read.inspect_err(|error| {
            if error.kind() != io::ErrorKind::NotFound {
                tracing::warn!(path = %self.path.display(), %error, "cannot read the saved GadgetConfig");
            }
        })
        .ok()
    }

    /// Replaces the copy in one step, so that a crash leaves the old one or the new one.
    pub async fn save(&self, spec: &GadgetConfigSpec) -> io::Result<()> {
        let (path, bytes) = (self.path.clone(), serde_json::to_vec(spec)?);
        let write = move || {
            if fs::read(&path).is_ok_and(|saved| saved == bytes) {
                return Ok(());
            }
            path.parent().map(fs::create_dir_all).transpose()?;
            let draft = path.with_extension("new");
            let mut file = fs::File::create(&draft)?;
            file.write_all(&bytes)?;
            file.sync_all()?;
            fs::rename(draft, path)
        };
        tokio::task::spawn_blocking(write).await?
    }

    pub fn remove(&self) -> io::Result<()> {
        match fs::remove_file(&self.path) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => Err(error),
            _ => Ok(()),
        }
    }
}

//! A census in which chosen cgroup trees take the place of containers.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context as _, ensure};
use tokio::sync::watch;
use tracelet_core::containers::{Container, Occupant};
use tracelet_engine::containers::{Census, CgroupId, scan_cgroups};
use tracelet_engine::kernel::{CgroupEvent, CgroupEvents, Kernel};

/// How many removed cgroups stay known, so that their last events are still shown.
const LINGERING: usize = 4096;

struct Trees {
    root: PathBuf,
    chosen: Vec<Arc<Container>>,
    census: Census,
    removed: std::collections::VecDeque<CgroupId>,
}

/// Keeps a census current for as long as the runtime runs. A folder is a full path, or one from `root`.
pub fn follow(kernel: &Kernel, root: &Path, folders: &[PathBuf]) -> anyhow::Result<watch::Receiver<Arc<Census>>> {
    let chosen = folders.iter().map(|folder| chosen_tree(root, folder)).collect::<anyhow::Result<_>>()?;
    let mut events = CgroupEvents::attach(kernel)?;
    let mut trees = Trees { root: root.into(), chosen, census: Census::default(), removed: Default::default() };
    trees.rescan().with_context(|| format!("listing {}", root.display()))?;
    let (publisher, census) = watch::channel(Arc::new(trees.census.clone()));
    tokio::spawn(async move {
        while let Ok(batch) = events.next_batch().await {
            batch.into_iter().for_each(|event| trees.apply(event));
            publisher.send_replace(Arc::new(trees.census.clone()));
        }
    });
    Ok(census)
}

fn chosen_tree(root: &Path, given: &Path) -> anyhow::Result<Arc<Container>> {
    let from_root = root.join(given.strip_prefix("/").unwrap_or(given));
    let folder = if given.starts_with(root) { given } else { &from_root };
    let folder = folder.canonicalize().with_context(|| format!("no cgroup {}", folder.display()))?;
    ensure!(
        folder.starts_with(root) && folder.is_dir(),
        "{} is not a cgroup under {}",
        folder.display(),
        root.display()
    );
    let id = Path::new("/").join(folder.strip_prefix(root)?).to_string_lossy().into_owned();
    Ok(Arc::new(Container { id, cgroup_folder: folder, ..Container::default() }))
}

impl Trees {
    fn apply(&mut self, event: CgroupEvent) {
        match event {
            CgroupEvent::Created { id, path } => {
                self.enter(id, &self.root.join(path.trim_start_matches('/')));
                self.census.watermark = self.census.watermark.max(id);
            }
            CgroupEvent::Removed { id } => {
                self.removed.push_back(id);
                if self.removed.len() > LINGERING
                    && let Some(oldest) = self.removed.pop_front()
                {
                    self.census.cgroups.remove(&oldest);
                }
            }
            CgroupEvent::Lost => {
                if let Err(error) = self.rescan() {
                    tracing::warn!("cannot list the cgroups again, so new ones may be missed: {error}");
                }
            }
        }
    }

    fn enter(&mut self, id: CgroupId, folder: &Path) {
        let tree = self.chosen.iter().find(|tree| folder.starts_with(&tree.cgroup_folder));
        let occupant =
            tree.map_or(Occupant::Host, |tree| Occupant::Container { container: Arc::clone(tree), ended: false });
        self.census.cgroups.insert(id, occupant);
    }

    fn rescan(&mut self) -> std::io::Result<()> {
        let scan = scan_cgroups(&self.root, |path| self.root.join(path))?;
        scan.cgroups.iter().for_each(|(id, folder)| self.enter(*id, folder));
        self.census.watermark = self.census.watermark.max(scan.complete_up_to);
        Ok(())
    }
}

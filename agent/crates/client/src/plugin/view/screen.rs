//! The renderer, written to from another thread: a pager that stops reading must not stop the renewals.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context as _;
use parking_lot::Mutex;
use tracelet_core::output::Document;

use crate::render::Renderer;

pub struct Screen(Arc<Mutex<Renderer>>);

impl Screen {
    pub fn new(renderer: Renderer) -> Self {
        Self(Arc::new(Mutex::new(renderer)))
    }

    pub async fn show(&self, documents: Vec<Document>) -> anyhow::Result<()> {
        let renderer = Arc::clone(&self.0);
        let written = tokio::task::spawn_blocking(move || renderer.lock().show_documents(documents)).await?;
        written.context("writing the output")
    }

    pub fn count_down(&self, duration: Duration) {
        self.0.lock().count_down(duration);
    }

    pub fn note(&self, text: &str) {
        self.0.lock().note(text);
    }

    /// Does nothing while a write that was given up on is still stuck.
    pub fn finish(&self, seen: Option<u64>) -> io::Result<()> {
        self.0.try_lock_for(Duration::from_secs(1)).map_or(Ok(()), |mut renderer| renderer.finish(seen))
    }
}

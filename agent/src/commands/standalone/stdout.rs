//! Hands a run's lines to the renderer.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;
use tracelet_client::render::Renderer;
use tracelet_engine::output::{LineSink, SinkError};

/// Shared by the run's thread, which writes, and the command, which ends the run once that fails.
#[derive(Clone)]
pub struct Printer(Arc<Shared>);

struct Shared {
    renderer: Mutex<Renderer>,
    failure: Mutex<Option<io::Error>>,
    failed: Notify,
}

impl Printer {
    pub fn new(renderer: Renderer) -> Self {
        Self(Arc::new(Shared { renderer: Mutex::new(renderer), failure: Mutex::default(), failed: Notify::new() }))
    }

    /// A run that is stuck in a write already gets no bar; waiting for it would keep Ctrl-C from working.
    pub fn count_down(&self, duration: Duration) {
        if let Some(mut renderer) = self.0.renderer.try_lock_for(Duration::from_millis(100)) {
            renderer.count_down(duration);
        }
    }

    pub fn print(&self, document: &str) -> io::Result<()> {
        self.0.renderer.lock().show(document.as_bytes())
    }

    pub async fn failed(&self) {
        self.0.failed.notified().await;
    }

    /// Fails if any write did.
    pub fn finish(&self) -> io::Result<()> {
        let finished = self.0.renderer.lock().finish();
        self.0.failure.lock().take().map_or(finished, Err)
    }
}

impl LineSink for Printer {
    fn write(&mut self, lines: &[u8]) -> Result<(), SinkError> {
        self.0.renderer.lock().show(lines).map_err(|error| {
            let cause = io::Error::new(error.kind(), error.to_string());
            *self.0.failure.lock() = Some(error);
            self.0.failed.notify_one();
            SinkError { written: 0, cause }
        })
    }
}

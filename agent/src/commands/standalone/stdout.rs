//! Hands a run's results to the renderer.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;
use tracelet_client::render::Renderer;
use tracelet_core::event::Value;
use tracelet_engine::output::{Destination, LineSink, SinkError, ValueSink};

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

    /// Text is made only where text is printed.
    pub fn destination(&self) -> Destination {
        let printer = Box::new(self.clone());
        if self.0.renderer.lock().wants_text() { Destination::Lines(printer) } else { Destination::Values(printer) }
    }

    /// Stores `error` so that the command can fail with it later, and returns a copy.
    fn fail(&self, error: io::Error) -> io::Error {
        let copy = io::Error::new(error.kind(), error.to_string());
        *self.0.failure.lock() = Some(error);
        self.0.failed.notify_one();
        copy
    }

    pub fn print(&self, document: &str) -> io::Result<()> {
        self.0.renderer.lock().show_text(document.as_bytes())
    }

    pub async fn failed(&self) {
        self.0.failed.notified().await;
    }

    /// Fails if any write did.
    pub fn finish(&self, seen: u64) -> io::Result<()> {
        let finished = self.0.renderer.lock().finish(Some(seen));
        self.0.failure.lock().take().map_or(finished, Err)
    }
}

impl LineSink for Printer {
    fn write(&mut self, lines: &[u8]) -> Result<(), SinkError> {
        self.0.renderer.lock().show_text(lines).map_err(|error| SinkError { written: 0, cause: self.fail(error) })
    }
}

impl ValueSink for Printer {
    fn write(&mut self, values: &[Value]) -> io::Result<()> {
        self.0.renderer.lock().show_values(values).map_err(|error| self.fail(error))
    }
}

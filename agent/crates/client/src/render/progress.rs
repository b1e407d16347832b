//! A bar on standard error that shows how much of a timed run is over.

use std::fmt::Write;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish, ProgressState, ProgressStyle};
use tracelet_core::units::format_duration;

const WIDTH: usize = 30;

/// It draws only on a terminal, and clears itself when dropped.
pub fn bar(duration: Duration) -> ProgressBar {
    let draw = move |state: &ProgressState, line: &mut dyn Write| {
        let done = (state.elapsed().div_duration_f64(duration).min(1.0) * WIDTH as f64) as usize;
        let left = Duration::from_secs(duration.saturating_sub(state.elapsed()).as_secs_f64().ceil() as u64);
        let _ = write!(line, "{}{} {} left", "█".repeat(done), "░".repeat(WIDTH - done), format_duration(left));
    };
    let style = ProgressStyle::with_template("{time}").unwrap_or_else(|_| ProgressStyle::default_spinner());
    let bar = ProgressBar::no_length().with_style(style.with_key("time", draw)).with_finish(ProgressFinish::AndClear);
    if !bar.is_hidden() {
        bar.enable_steady_tick(Duration::from_millis(200));
    }
    bar
}

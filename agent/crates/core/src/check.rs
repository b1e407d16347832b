//! What `tracelet check --json` tells the plugin about a node.

use serde::{Deserialize, Serialize};

/// Whether one gadget loads on a node.
#[derive(Serialize, Deserialize)]
pub struct Verdict {
    /// The gadget's name.
    pub gadget: String,
    /// `None` when it loads.
    pub problem: Option<String>,
    /// Whether it runs on kprobes here, which costs more.
    #[serde(default)]
    pub kprobes: bool,
}

//! What `tracelet check --json` tells the plugin about a node.

use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
pub struct Verdict {
    pub gadget: String,
    /// `None` when it loads.
    pub problem: Option<String>,
    /// Whether it runs on kprobes here, which costs more.
    #[serde(default)]
    pub kprobes: bool,
}

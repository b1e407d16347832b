//! What `tracelet check` and `tracelet probes` tell the plugin about a node.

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

/// A hook that a CustomGadget can name on a node.
#[derive(Serialize, Deserialize)]
pub struct ListedHook {
    /// `function`, `tracepoint` or `syscall`.
    pub kind: String,
    /// Its name.
    pub name: String,
    /// Each with its type, where that is known.
    pub arguments: Vec<String>,
    /// The type that it returns.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub result: Option<String>,
    /// The module that has it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub module: Option<String>,
}

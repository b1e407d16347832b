//! `probes`: the hooks that a CustomGadget can name.

use tracelet_core::check::ListedHook;

use crate::render::{Listing, ObjectFormat};

// What both the plugin and `tracelet probes` take.
#[expect(missing_docs, reason = "clap would show them in place of each command's own")]
#[derive(clap::Args)]
#[group(id = "listing")]
pub struct Args {
    /// Such as 'vfs_*' or 'tracepoint:sched_*'; the kinds are function, tracepoint and syscall
    #[arg(default_value = "*")]
    pub pattern: String,
    /// How to print them
    #[arg(short, long, value_enum, value_name = "FORMAT", default_value_t, ignore_case = true)]
    output: ObjectFormat,
}

impl Args {
    /// It fails if there are none.
    pub fn print(&self, hooks: &[ListedHook]) -> anyhow::Result<()> {
        anyhow::ensure!(!hooks.is_empty(), "no hook matches {:?}; * stands for any text", self.pattern);
        self.output.print(&hooks, |_| {
            let mut listing = Listing::new(&["KIND", "NAME", "MODULE", "RETURNS", "ARGUMENTS"]);
            for ListedHook { kind, name, arguments, result, module } in hooks {
                let [module, result] = [module, result].map(|text| text.as_deref().unwrap_or("-"));
                listing.row([kind, name, module, result, &arguments.join(", ")]);
            }
            listing.text()
        })
    }
}

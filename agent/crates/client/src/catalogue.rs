//! `gadgets`: what each gadget shows, takes and writes. It needs a cluster only for the CustomGadgets.

use serde_json::{Value, json};
use tracelet_core::gadgets;
use tracelet_core::gadgets::{Gadget, Scope};

use crate::arguments::{AnyGadgetName, Named, unknown_gadget};
use crate::render::{COMMON_COLUMNS, Listing, ObjectFormat};
use crate::{Exit, render};

const TEXT_WIDTH: usize = 100;

#[derive(clap::Args)]
pub struct Args {
    /// Describe this gadget, with its parameters and fields
    #[arg(value_parser = AnyGadgetName, hide_possible_values = true)]
    pub(crate) gadget: Option<Named>,
    /// How to print them
    #[arg(short, long, value_enum, value_name = "FORMAT", default_value_t, ignore_case = true)]
    output: ObjectFormat,
}

impl Args {
    pub(crate) fn list(&self, custom: Vec<&'static Gadget>) -> anyhow::Result<()> {
        let mut all: Vec<&Gadget> = gadgets::all().chain(custom).collect();
        all.sort_by_key(|gadget| gadget.name);
        self.output.print(&all.iter().copied().map(as_data).collect::<Value>(), |wide| overview(&all, wide))
    }

    /// `gadget` is `None` if the user may not look it up.
    pub(crate) fn describe(&self, gadget: Option<&Gadget>) -> anyhow::Result<()> {
        let name: &str = if let Some(Named::Custom(name)) = &self.gadget { name } else { "" };
        let unreadable = || Exit::Usage(format!("{} You may not list the CustomGadgets", unknown_gadget(name, &[])));
        let gadget: &Gadget = gadget.ok_or_else(unreadable)?;
        self.output.print(&as_data(gadget), |_| description(gadget))
    }
}

fn names(items: &[impl ToString]) -> Vec<String> {
    items.iter().map(ToString::to_string).collect()
}

fn as_data(gadget: &Gadget) -> Value {
    let parameters = gadget.all_parameters().map(|parameter| {
        json!({ "key": parameter.key, "values": parameter.values(), "default": parameter.default, "help": parameter.help })
    });
    json!({
        "name": gadget.name,
        "summary": gadget.summary,
        "notes": gadget.notes,
        "operations": names(gadget.operations),
        "outputModes": gadget.output_modes,
        "parameters": parameters.collect::<Value>(),
        "fields": gadget.fields.iter().map(|field| json!({ "key": field.key, "help": field.help })).collect::<Value>(),
    })
}

fn overview(all: &[&Gadget], wide: bool) -> String {
    let mut listing = Listing::new(if wide { &["GADGET", "PARAMETERS", "SHOWS"] } else { &["GADGET", "SHOWS"][..] });
    for gadget in all {
        let keys = gadget.parameters.iter().map(|parameter| parameter.key).collect::<Vec<_>>().join(",");
        let keys = wide.then_some(if keys.is_empty() { "-" } else { &keys });
        listing.row([gadget.name].into_iter().chain(keys).chain([gadget.summary]));
    }
    listing.text()
}

fn description(gadget: &Gadget) -> String {
    let mut sections = vec![format!("{}: {}\n", gadget.name, gadget.summary)];
    sections.extend(gadget.notes.split("\n\n").filter(|paragraph| !paragraph.trim().is_empty()).map(wrapped));
    let is_admin = matches!(gadget.scope, Scope::Node | Scope::Cluster);
    sections.push(format!(
        "Operations: {}. Output modes: {}.{}\n",
        names(gadget.operations).join(", "),
        names(gadget.output_modes).join(", "),
        if is_admin { " For admin namespaces only." } else { "" }
    ));
    let mut parameters = Listing::new(&["PARAMETER", "DEFAULT", "EFFECT"]);
    for parameter in gadget.parameters.iter().chain(gadget.common_parameters()) {
        let declared = gadget.default_parameters().and_then(|all| all.iter().find(|(key, _)| parameter.is_called(key)));
        let default =
            declared.map(|(_, it)| it.as_str()).or(parameter.default).filter(|it| !it.is_empty()).unwrap_or("-");
        parameters.row([parameter.key, default, &format!("{} ({})", parameter.help, parameter.values())]);
    }
    sections.extend(gadget.all_parameters().next().map(|_| parameters.text()));
    let mut fields = Listing::new(&["FIELD", "MEANING"]);
    gadget.fields.iter().for_each(|field| fields.row([field.key, field.help]));
    sections.extend((!gadget.fields.is_empty()).then(|| fields.text()));
    if render::has_columns(gadget) {
        sections.push(format!("--columns also takes {}.\n", COMMON_COLUMNS.map(|column| column.name).join(", ")));
    }
    sections.join("\n")
}

/// Each line of a Markdown list or table stays a line of its own.
fn wrapped(paragraph: &str) -> String {
    let mut text = String::new();
    for line in paragraph.trim().lines() {
        let mut used = 0;
        for word in line.split_whitespace() {
            if used > 0 {
                let fits = used + 1 + word.len() <= TEXT_WIDTH;
                text.push(if fits { ' ' } else { '\n' });
                used = if fits { used + 1 } else { 0 };
            }
            text += word;
            used += word.len();
        }
        text.push('\n');
    }
    text
}

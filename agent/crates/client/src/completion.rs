//! Shell completion: a script for the program's own name, and the answers that kubectl asks of a plugin.

use clap::{Arg, Command};
use tracelet_core::gadgets::{self, Gadget};

use crate::render;

/// Tells kubectl not to fall back on file names.
const NO_FILES: &str = ":4";

pub fn script(shell: clap_complete::Shell, mut grammar: Command) -> anyhow::Result<()> {
    let (name, mut script) = (grammar.get_name().to_owned(), Vec::new());
    clap_complete::generate(shell, &mut grammar, name, &mut script);
    render::print(&String::from_utf8_lossy(&script))
}

/// Gives the cluster's CustomGadgets, which takes a request.
type Custom<'a> = &'a dyn Fn() -> Vec<&'static Gadget>;

/// `words` are those after `kubectl tracelet`; the last is the one being typed.
pub fn for_kubectl(grammar: Command, words: &[String], custom: Custom<'_>) -> anyhow::Result<()> {
    let lines: String = candidates(grammar, words, custom).iter().map(|word| format!("{word}\n")).collect();
    render::print(&format!("{lines}{NO_FILES}\n"))
}

fn candidates(mut grammar: Command, words: &[String], custom: Custom<'_>) -> Vec<String> {
    grammar.build();
    let (typed, before) = words.split_last().map_or(("", words), |(typed, before)| (typed.as_str(), before));
    let (mut command, mut awaiting, mut positionals) = (&grammar, None::<&Arg>, Vec::new());
    for word in before {
        if awaiting.take().is_some() {
            continue;
        }
        match command.find_subcommand(word) {
            Some(subcommand) => command = subcommand,
            None if word.starts_with('-') => {
                awaiting = flag(command, word).filter(|arg| arg.get_action().takes_values())
            }
            None => positionals.push(word),
        }
    }
    let values = |arg: &Arg| {
        let custom: Vec<&Gadget> = if arg.get_id().as_str().starts_with("gadget") { custom() } else { Vec::new() };
        let known = arg.get_possible_values().into_iter().map(|value| value.get_name().to_owned());
        known.chain(custom.iter().map(|gadget| gadget.name.into())).collect()
    };
    let mut all: Vec<String> = match awaiting {
        Some(arg) if arg.get_long() == Some("param") => {
            let gadget = positionals
                .first()
                .and_then(|name| gadgets::find(name).or_else(|| custom().into_iter().find(|it| it.name == *name)));
            gadget.iter().flat_map(|gadget| gadget.all_parameters()).map(|parameter| parameter.key.into()).collect()
        }
        Some(arg) => values(arg),
        None if typed.starts_with('-') => {
            command.get_arguments().filter_map(Arg::get_long).map(|long| format!("--{long}")).collect()
        }
        None if command.has_subcommands() => command.get_subcommands().map(|sub| sub.get_name().into()).collect(),
        None => command.get_positionals().nth(positionals.len()).map(values).unwrap_or_default(),
    };
    all.retain(|candidate| candidate.starts_with(typed));
    all
}

fn flag<'a>(command: &'a Command, word: &str) -> Option<&'a Arg> {
    command.get_arguments().find(|arg| {
        arg.get_long().is_some_and(|long| word == format!("--{long}"))
            || arg.get_short().is_some_and(|short| word == format!("-{short}"))
    })
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory as _;

    use super::*;

    #[test]
    fn commands_gadgets_flags_and_their_values_are_completed() {
        static DELETES: Gadget = Gadget { name: "deletes", ..gadgets::opensnoop::GADGET };
        for (line, expected) in [
            ("run de", "deletes"),
            ("run deletes -p hi", "histogram"),
            ("doc", "doctor"),
            ("-n shop run execs", "execsnoop"),
            ("run execsnoop --cont", "--container --context"),
            ("run execsnoop -o w", "wide"),
            ("run -A process-collector -p ", "export host redact show-threads where"),
        ] {
            let words: Vec<String> = line.split(' ').map(String::from).collect();
            let mut offered = candidates(crate::plugin::Arguments::command(), &words, &|| vec![&DELETES]);
            offered.sort();
            assert_eq!(offered.join(" "), expected, "{line}");
        }
    }
}

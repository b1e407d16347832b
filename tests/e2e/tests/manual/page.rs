//! Finds the commands in a page of docs/.

use tracelet_e2e::checkout;

const PLUGIN: &str = "kubectl tracelet ";
const RUN: &str = "kubectl tracelet run ";

pub struct Page(String);

pub struct Step {
    pub script: String,
    /// The output that the page gives for it.
    pub shown: Option<String>,
}

impl Page {
    pub fn read(name: &str) -> Self {
        Self(std::fs::read_to_string(checkout().join("docs").join(name)).unwrap())
    }

    pub fn split_at(self, heading: &str) -> (Self, Self) {
        let (before, after) = self.0.split_once(heading).unwrap();
        (Self(before.into()), Self(after.into()))
    }

    /// Each block of `sh`, each command of a `console` block, and each of the plugin's commands within the text.
    pub fn steps(&self) -> Vec<Step> {
        let plain = |script: &str| Step { script: script.lines().map(shortened).collect(), shown: None };
        let mut steps = Vec::new();
        for (index, part) in self.0.split("```").enumerate() {
            match part.split_once('\n').filter(|_| index % 2 == 1) {
                Some(("sh", script)) => steps.push(plain(script)),
                Some(("console", text)) => {
                    let (command, shown) = text.strip_prefix("$ ").and_then(|it| it.split_once('\n')).unwrap();
                    steps.push(Step { script: command.into(), shown: Some(shown.into()) });
                }
                Some(_) => {}
                None => {
                    // A table needs a backslash before a bar.
                    let spans = part.split('`').skip(1).step_by(2).map(|span| span.replace("\\|", "|"));
                    let commands =
                        spans.map(|span| if span.starts_with("run ") { format!("{PLUGIN}{span}") } else { span });
                    steps.extend(commands.filter(|span| span.starts_with(PLUGIN)).map(|command| plain(&command)));
                }
            }
        }
        steps
    }
}

/// A run that would last for long, or until Ctrl-C, lasts three seconds.
fn shortened(line: &str) -> String {
    let Some(rest) = line.strip_prefix(RUN).filter(|_| !line.contains("--detach")) else { return format!("{line}\n") };
    let mut words: Vec<&str> = rest.split(' ').collect();
    words.iter().position(|word| *word == "-d").map(|at| words.drain(at..at + 2).count());
    format!("{RUN}-d 3s {}\n", words.join(" "))
}

//! The screens of `why` and `diff`.

mod hot_paths;
mod split;
#[cfg(test)]
mod tests;

use std::fmt::Write as _;

use split::{Split, State};
use tracelet_core::event::Value;
use tracelet_core::output::profile::{Folded, Unit};

use super::terminal::{self, Colour, Terminal, clipped};
use super::{Listing, escape_controls};

const BAR_WIDTH: usize = 40;
const OTHER_CONTAINERS: usize = 3;
/// By how many points two pods must differ for that to be worth a sentence.
const NOTABLE_DIFFERENCE: i16 = 10;

/// What the gadgets saw of some pods.
#[derive(Default)]
pub struct Observation {
    /// The containers' rows of `walltime`.
    pub rows: Vec<Value>,
    /// The stacks of `profile`, and of `offcpu`.
    pub running: Vec<Value>,
    pub blocked: Vec<Value>,
}

/// One container of an observation, with all its replicas.
pub struct Subject<'a> {
    name: &'a str,
    split: Split,
    others: Vec<Split>,
    observation: &'a Observation,
}

impl<'a> Subject<'a> {
    /// The container of this name, or else the one that waits the most, or else the busiest. `None` if there is none.
    pub fn of(name: &'a str, observation: &'a Observation, container: Option<&str>) -> Option<Self> {
        let mut others: Vec<Split> = Split::by_container(&observation.rows);
        let chosen: usize = container.map_or(Some(0), |wanted| others.iter().position(|it| it.container == wanted))?;
        (chosen < others.len()).then(|| Self { name, split: others.remove(chosen), others, observation })
    }

    pub fn container(&self) -> &str {
        &self.split.container
    }

    pub fn explanation(&self, seconds: u64) -> String {
        self.explanation_for(Terminal::of_stdout(), terminal::size().0, seconds)
    }

    fn explanation_for(&self, terminal: Terminal, columns: usize, seconds: u64) -> String {
        let (split, cause): (&Split, Option<State>) = (&self.split, self.split.cause());
        let mut lines: Vec<String> = vec![
            format!("{}, container {}: {} over {seconds}s", self.name, split.container, split.extent()),
            String::new(),
        ];
        for state in State::ALL {
            let bar: String = "█".repeat((usize::from(split.share(state)) * BAR_WIDTH).div_ceil(100));
            let bar: String = terminal.paint(if Some(state) == cause { Colour::Red } else { Colour::Cyan }, &bar);
            lines.push(format!(
                "  {:<24}{:>4}%  {}",
                state.label(),
                split.share(state),
                if split.share(state) > 0 { &bar } else { "" }
            ));
        }
        let mut screen: String = lines
            .iter()
            .enumerate()
            .map(|(at, line)| if at == 0 { escape_controls(line) } else { line.trim_end().into() } + "\n")
            .collect();
        let _ = writeln!(screen, "\n{}", terminal.paint(Colour::Bold, &escape_controls(&split.sentence())));
        for other in self.others.iter().take(OTHER_CONTAINERS) {
            let _ = writeln!(
                screen,
                "{}",
                escape_controls(&format!("Container {}: {}", other.container, other.sentence()))
            );
        }
        let state: State = cause.unwrap_or(State::Running);
        if let paths @ [_, ..] = &hot_paths::top(&self.stacks(state))[..] {
            let _ = writeln!(screen, "\n{}, innermost function first:", state.heading());
            for (share, path) in paths {
                let line: String = format!("  {share:>3}%  {}", escape_controls(path));
                let _ = writeln!(screen, "{}", if terminal.interactive { clipped(&line, columns) } else { &line });
            }
        }
        screen
    }

    /// Those that show the container in this state.
    fn stacks(&self, state: State) -> Vec<Value> {
        let all: &[Value] = if state.is_blocked() { &self.observation.blocked } else { &self.observation.running };
        all.iter().filter(|stack| hot_paths::belongs(stack, self.container(), state)).cloned().collect()
    }

    /// The state in which it spends the most time beyond `other`, if that is worth a sentence. Sleep is what is left.
    fn excess(&self, other: &Self) -> Option<State> {
        let more = |state: &State| i16::from(self.split.share(*state)) - i16::from(other.split.share(*state));
        State::ALL
            .into_iter()
            .filter(|state| *state != State::Sleep)
            .max_by_key(more)
            .filter(|it| more(it) >= NOTABLE_DIFFERENCE)
    }

    /// Whether what sets it apart is a wait, which only `offcpu` has the stacks of.
    pub fn is_more_blocked_than(&self, other: &Self) -> bool {
        self.excess(other).is_some_and(State::is_blocked)
    }

    pub fn comparison(&self, other: &Self, seconds: u64) -> String {
        let mut states = Listing::new(&["", self.name, other.name, "DIFFERENCE"]);
        for state in State::ALL {
            let [own, others] = [self, other].map(|subject| i16::from(subject.split.share(state)));
            let difference: String = if own == others { String::new() } else { format!("{:+4}", own - others) };
            states.row([state.label().into(), format!("{own:>3}%"), format!("{others:>3}%"), difference]);
        }
        let excess: Option<State> = self.excess(other);
        let verdict: String = match excess {
            Some(state) => {
                format!("{} {}; {}, {}%.", self.name, self.split.finding(state), other.name, other.split.share(state))
            }
            None if other.excess(self).is_some() => {
                format!("Nothing holds {} up more than {}, which is the busier.", self.name, other.name)
            }
            None => "Nothing stands out: the two spend their time alike.".into(),
        };
        let title: String = format!("Container {} over {seconds}s", self.container());
        let mut screen: String =
            format!("{}\n\n{}\n{}\n", escape_controls(&title), states.text(), escape_controls(&verdict));
        let state: State = excess.unwrap_or(State::Running);
        let mut paths = Listing::new(&[self.name, other.name, "STACK"]);
        for (shares, path) in
            hot_paths::differing([self, other].map(|it| (it.stacks(state), it.split.share(state.sampled_as()))))
        {
            paths.row(shares.map(|share| format!("{share:>3}%")).into_iter().chain([path]));
        }
        if !paths.is_empty() {
            let _ = write!(screen, "\n{} differently, in percent of the time:\n{}", state.heading(), paths.text());
        }
        screen
    }

    /// An SVG picture of the stacks of the state in which the two differ.
    pub fn differential_flame_graph(&self, other: &Self) -> anyhow::Result<String> {
        let state: State = self.excess(other).unwrap_or(State::Running);
        let unit: Unit = if state.is_blocked() { Unit::Microseconds } else { Unit::Samples };
        let [own, others] = [self, other].map(|subject| Folded::of_tasks(&subject.stacks(state)).in_unit(unit));
        let [own_share, others_share] = [self, other].map(|it| f64::from(it.split.share(state.sampled_as())));
        own.to_differential_flame_graph(
            &others,
            others_share / own_share.max(1.0),
            &format!("{} of {}: red is more than in {}", super::title(unit), self.name, other.name),
        )
    }
}

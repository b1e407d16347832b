//! Where a value comes from: `dentry.d_name.name`, `arg0.96[1]`, `sk.(tcp_sock).srtt_us >> 3`.

use std::sync::LazyLock;

use regex::Regex;

use crate::messages::{at_most, quoted};
use crate::units::parse_integer;

const MAX_BYTES: usize = 256;
const MAX_ALTERNATIVES: usize = 4;
const MAX_STEPS: usize = 16;
/// In the place of a type in a cast.
const USER: &[u8] = b"(__user)";
const KERNEL: &[u8] = b"(__kernel)";

/// One or more paths, of which the first counts that the kernel has.
#[derive(Clone, Debug)]
pub struct Source {
    /// As it was typed, without spaces.
    pub text: String,
    /// Never empty.
    pub paths: Vec<Path>,
}

/// One way to a value.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Path {
    /// Where it starts.
    pub root: Root,
    /// Where it goes from there.
    pub steps: Vec<Step>,
    /// `>> N`.
    pub shift: u8,
    /// `+ N`, after the shift.
    pub addend: i64,
}

/// The start of a [`Path`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Root {
    /// An argument by its name, or else `task`.
    Named(String),
    /// `argN`.
    Position(u8),
    /// `return`.
    Return,
    /// `duration`.
    Duration,
    /// `current`.
    Task,
}

/// One part of a [`Path`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Step {
    /// `.name`.
    Member(String),
    /// `.N`: what lies this many bytes from where the value points.
    Offset(i32),
    /// `[N]`.
    Index(i32),
    /// `.(type)`.
    Cast(String),
    /// `.(__user)`: from here on, pointers lead into the process.
    User,
    /// `.(__kernel)`: no process can choose this pointer.
    Kernel,
}

impl Source {
    pub(super) fn parse(typed: &str) -> Result<Self, String> {
        at_most("bytes", typed.len(), MAX_BYTES)?;
        let joined: String = typed.replace("struct ", "").replace("union ", "").replace("->", ".");
        let words: Vec<&str> = joined.split_whitespace().collect();
        let is_name = |c: char| c.is_alphanumeric() || c == '_';
        let has_gap: bool = words.windows(2).any(|pair| pair[0].ends_with(is_name) && pair[1].starts_with(is_name));
        let text: String = words.concat();
        let paths: Option<Vec<Path>> = text.split('|').map(Path::parse).collect();
        let paths: Vec<Path> = paths.filter(|_| !has_gap).ok_or_else(|| {
            format!("{} is not a value such as return, arg0, file.f_inode.i_ino or argv[1]", quoted(typed))
        })?;
        at_most("alternatives", paths.len(), MAX_ALTERNATIVES)?;
        paths.iter().try_for_each(|path| at_most("steps in a path", path.steps.len(), MAX_STEPS))?;
        Ok(Self { text, paths })
    }

    /// Whether it is known only once the call has returned.
    pub fn is_late(&self) -> bool {
        self.paths.iter().any(|path| matches!(path.root, Root::Return | Root::Duration))
    }

    /// Whether a path of it starts there.
    pub fn has_root(&self, root: &Root) -> bool {
        self.paths.iter().any(|path| path.root == *root)
    }
}

impl Path {
    fn parse(text: &str) -> Option<Self> {
        static WHOLE: LazyLock<Option<Regex>> = LazyLock::new(|| {
            Regex::new(r"(?-u)^([A-Za-z_]\w*)((?:\.\w+|\.\(\w+\*?\)|\[-?\w+\])*)(?:>>(\d+))?(?:\+(\w+)|(-\w+))?$").ok()
        });
        let parts = WHOLE.as_ref()?.captures(text)?;
        let number = |text: &str| parse_integer(text)?.try_into().ok();
        let step = |step: &str| match step.as_bytes() {
            USER => Some(Step::User),
            KERNEL => Some(Step::Kernel),
            [b'(', ..] => Some(Step::Cast(step.trim_matches(['(', '*', ')']).into())),
            [.., b']'] => number(step.trim_end_matches(']')).map(Step::Index),
            [first, ..] if first.is_ascii_digit() => number(step).map(Step::Offset),
            _ => Some(Step::Member(step.into())),
        };
        let root: Root = match parts[1].to_lowercase().as_str() {
            "return" | "retval" => Root::Return,
            "duration" => Root::Duration,
            "current" | "curtask" => Root::Task,
            name => name
                .strip_prefix("arg")
                .and_then(|n| n.parse().ok())
                .map_or(Root::Named(parts[1].into()), Root::Position),
        };
        Some(Self {
            root,
            steps: parts[2].split(['.', '[']).skip(1).map(step).collect::<Option<_>>()?,
            shift: parts.get(3).map_or(Some(0), |bits| bits.as_str().parse().ok().filter(|bits| *bits < 64))?,
            addend: parts.get(4).or(parts.get(5)).map_or(Some(0), |it| parse_integer(it.as_str())?.try_into().ok())?,
        })
    }
}

//! What may reach a terminal, and how much fits on it.

use std::borrow::Cow;
use std::fmt::Write as _;
use std::io;
use std::io::IsTerminal as _;

use console::Term;
use unicode_width::UnicodeWidthChar as _;

#[derive(Clone, Copy, Debug, Default)]
pub struct Terminal {
    /// False for a file or a pipe, and for a terminal that cannot move its cursor.
    pub interactive: bool,
    pub colour: bool,
}

#[derive(Clone, Copy)]
pub enum Colour {
    Bold = 1,
    Red = 31,
    Cyan = 36,
}

impl Terminal {
    pub fn of_stdout() -> Self {
        // A Windows console takes escape sequences only once it is asked to, which this check does.
        let takes_escapes = || !cfg!(windows) || Term::stdout().features().colors_supported();
        let is_dumb: bool = std::env::var_os("TERM").is_some_and(|term| term == "dumb");
        let interactive: bool = io::stdout().is_terminal() && !is_dumb && takes_escapes();
        Self { interactive, colour: interactive && std::env::var_os("NO_COLOR").is_none_or(|set| set.is_empty()) }
    }

    pub fn paint(self, colour: Colour, text: &str) -> String {
        if self.colour { format!("\x1b[{}m{text}\x1b[0m", colour as u8) } else { text.into() }
    }
}

/// Columns and rows, as they are now.
pub fn size() -> (usize, usize) {
    Term::stdout().size_checked().map_or((80, 24), |(rows, columns)| (columns.into(), rows.into()))
}

/// Whether standard output is a regular file, which no program is reading as it grows.
pub fn stdout_is_file() -> bool {
    #[cfg(unix)]
    let own = std::os::fd::AsFd::as_fd(&io::stdout()).try_clone_to_owned();
    #[cfg(windows)]
    let own = std::os::windows::io::AsHandle::as_handle(&io::stdout()).try_clone_to_owned();
    own.and_then(|own| std::fs::File::from(own).metadata()).is_ok_and(|metadata| metadata.is_file())
}

/// Controls, and the marks that reorder or break the text around them.
fn is_unsafe(character: char) -> bool {
    character.is_control()
        || matches!(character, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// `text` on one line, with whatever a terminal would act on spelled out.
pub fn escape_controls(text: &str) -> Cow<'_, str> {
    escape(text, |character, escaped| match character {
        '\n' | '\r' | '\t' => escaped.extend(character.escape_default()),
        '\0'..='\x7f' => drop(write!(escaped, "\\x{:02x}", u32::from(character))),
        _ => drop(write!(escaped, "\\u{:04x}", u32::from(character))),
    })
}

/// The same for text of many lines. JSON and quoted YAML keep their meaning.
pub fn escape_controls_in_lines(text: &str) -> Cow<'_, str> {
    escape(text, |character, escaped| match character {
        '\n' => escaped.push(character),
        _ => drop(write!(escaped, "\\u{:04x}", u32::from(character))),
    })
}

fn escape(text: &str, spell: impl Fn(char, &mut String)) -> Cow<'_, str> {
    if !text.contains(is_unsafe) {
        return text.into();
    }
    let mut escaped = String::new();
    for character in text.chars() {
        if is_unsafe(character) { spell(character, &mut escaped) } else { escaped.push(character) }
    }
    escaped.into()
}

/// As much of `line` as fits in `columns`.
pub fn clipped(line: &str, columns: usize) -> &str {
    let mut used = 0;
    let overflow = line.char_indices().find(|(_, character)| {
        used += character.width().unwrap_or(0);
        used > columns
    });
    overflow.and_then(|(at, _)| line.get(..at)).unwrap_or(line)
}

//! Text in aligned columns. Control characters are escaped as each cell is added.

use unicode_width::UnicodeWidthStr as _;

use super::escape_controls;
use super::terminal::{Colour, Terminal};

/// One long value pushes the rest of its own row aside, rather than every row.
const WIDEST_COLUMN: usize = 64;
const GAP: usize = 2;

/// A table of text whose columns grow to fit their cells.
pub struct Listing {
    headings: Vec<String>,
    widths: Vec<usize>,
    rows: Vec<Vec<String>>,
}

impl Listing {
    /// An empty table with these columns.
    pub fn new(headings: &[impl AsRef<str>]) -> Self {
        let headings: Vec<String> = headings.iter().map(|heading| escape_controls(heading.as_ref()).into()).collect();
        Self { widths: headings.iter().map(|heading| heading.width()).collect(), headings, rows: Vec::new() }
    }

    /// Leaves room for rows that are still to come. Columns never shrink.
    pub fn widen(&mut self, widths: impl Iterator<Item = usize>) {
        for (width, wanted) in self.widths.iter_mut().zip(widths) {
            *width = wanted.min(WIDEST_COLUMN).max(*width);
        }
    }

    /// Adds a row.
    pub fn row(&mut self, cells: impl IntoIterator<Item = impl AsRef<str>>) {
        let cells: Vec<String> = cells.into_iter().map(|cell| escape_controls(cell.as_ref()).into()).collect();
        self.widen(cells.iter().map(|cell| cell.width()));
        self.rows.push(cells);
    }

    /// Whether no row is waiting to be taken.
    pub fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }

    /// The line of headings.
    pub fn heading(&self) -> String {
        self.line(&self.headings)
    }

    /// The lines of the rows that were added since the last call.
    pub fn take_lines(&mut self) -> Vec<String> {
        std::mem::take(&mut self.rows).iter().map(|row| self.line(row)).collect()
    }

    /// The whole table, for standard output.
    pub fn text(self) -> String {
        self.text_with_heading(true)
    }

    /// The whole table, for standard output, with or without its heading.
    pub fn text_with_heading(self, with_heading: bool) -> String {
        self.text_for(Terminal::of_stdout(), with_heading)
    }

    pub(super) fn text_for(mut self, terminal: Terminal, with_heading: bool) -> String {
        let heading = with_heading.then(|| terminal.paint(Colour::Bold, &self.heading()));
        heading.into_iter().chain(self.take_lines()).map(|line| line + "\n").collect()
    }

    fn line(&self, cells: &[String]) -> String {
        let mut line = String::new();
        for (cell, width) in cells.iter().zip(&self.widths) {
            line += cell;
            line.extend(std::iter::repeat_n(' ', width.saturating_sub(cell.width()) + GAP));
        }
        line.truncate(line.trim_end_matches(' ').len());
        line
    }
}

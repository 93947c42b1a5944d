//! How the parts of the report write contenders, figures and paragraphs.

use jiff::SignedDuration;
use unicode_width::UnicodeWidthStr;

use crate::cli::Result;
use crate::cli::console::print_entry;
use crate::eval::report::Cost;
use crate::text::escape_controls;
use crate::tui::view::clock;

/// The width that the report fits in.
pub const COLUMNS: usize = 80;

/// The number of spaces that [`print_rows`](crate::cli::print_rows) puts between columns.
pub const COLUMN_GAP: usize = 2;

/// The label of the contender with this index in the report: `A` to `Z`, then `A2` and so on.
pub fn label(index: usize) -> String {
    let letter = char::from(b'A' + (index % 26) as u8);
    match index / 26 {
        0 => letter.to_string(),
        round => format!("{letter}{}", round + 1),
    }
}

/// A rate as a whole number of percent. Only none and all are shown as 0 and 100.
pub fn percent(rate: f64) -> usize {
    let rounded = (rate * 100.0).round() as usize;
    let is_partial = rate > 1e-9 && rate < 1.0 - 1e-9;
    if is_partial { rounded.clamp(1, 99) } else { rounded }
}

/// A cost as `$0.42`, as `$0.42+?` if it is partly known, or as `$?`. A small cost gets more
/// digits than elsewhere in the program, so that cheap contenders can still be compared.
pub fn dollars(Cost { known_usd, is_complete }: Cost) -> String {
    let digits = if known_usd > 0.0 && known_usd < 0.1 { 4 } else { 2 };
    match (is_complete, known_usd > 0.0) {
        (true, _) => format!("${known_usd:.digits$}"),
        (false, true) => format!("${known_usd:.digits$}+?"),
        (false, false) => "$?".to_owned(),
    }
}

pub fn duration(seconds: f64) -> String {
    clock(SignedDuration::from_secs(seconds.round() as i64))
}

/// The width of the widest of these cells, as they are printed.
pub fn column_width(cells: impl IntoIterator<Item: AsRef<str>>) -> usize {
    cells.into_iter().map(|cell| escape_controls(cell.as_ref()).width()).max().unwrap_or(0)
}

/// Prints a text, wrapped to the width of the report.
pub fn print_paragraph(text: &str) -> Result {
    print_entry(text, [""; 0])
}

//! Read-only dialogs for the hub's notices, the sandbox's status, config warnings and run
//! statistics.

use crate::project::{Stats, Table};
use crate::tui::app::App;
use crate::tui::dialog::Reader;
use crate::tui::view::Document;

impl App {
    pub fn show_notices(&mut self) {
        let notices = self.session().map(|session| session.run().notices.join("\n\n"));
        self.dialogs.open(Reader::plain("Notices", &notices.unwrap_or_default()));
    }

    pub fn show_sandbox(&mut self) {
        let project = self.project.clone();
        self.wait_for(
            "Looking at this system",
            move || project.sandbox_status(),
            |app, text| {
                app.dialogs.open(Reader::plain("The sandbox", &text));
            },
        );
    }

    pub fn show_warnings(&mut self) {
        let warnings: Vec<_> =
            self.project.catalog.warnings().iter().map(ToString::to_string).collect();
        self.dialogs.open(Reader::plain("Warnings", &warnings.join("\n\n")));
    }

    pub fn show_stats(&mut self) {
        let project = self.project.clone();
        let gather = move || Stats::gather(&project.journal()?);
        self.wait_for("Reading the runs", gather, |app, stats| match stats {
            Ok(stats) => {
                let tables: String = stats.tables().iter().map(markdown).collect();
                app.dialogs.open(Reader::new("Stats", Document::markdown(&tables)));
            }
            Err(cause) => app.toast.error(cause),
        });
    }
}

/// Formats a table as Markdown. Punctuation is escaped, because the cells hold names from users'
/// files.
fn markdown(Table { title, rows }: &Table) -> String {
    let escaped = |c: char| match c {
        '\n' => " ".to_owned(),
        _ if c.is_ascii_punctuation() => format!("\\{c}"),
        _ => c.to_string(),
    };
    let cell = |cell: &String| cell.chars().map(escaped).collect::<String>() + "|";
    let mut lines: Vec<String> = rows.iter().map(|row| row.iter().map(cell).collect()).collect();
    lines.insert(1, "-|".repeat(rows[0].len()));
    format!("## {title}\n\n|{}\n\n", lines.join("\n|"))
}

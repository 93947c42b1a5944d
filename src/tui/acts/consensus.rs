//! A run's mode, and the figures of all runs.

use crate::engine::Command;
use crate::hub::{Stats, Table};
use crate::text::count;
use crate::tui::app::App;
use crate::tui::dialog::{Item, Picker, Reader};
use crate::tui::view::Document;

impl App {
    pub fn pick_mode(&mut self) {
        let Some(run) = self.session().map(|session| session.run()) else { return };
        let modes = run.terms.iter().flat_map(|terms| terms.modes.values());
        let mut modes: Vec<_> = modes.filter(|mode| run.mode_named(&mode.name).is_ok()).collect();
        modes.sort_by(|a, b| a.threshold.total_cmp(&b.threshold));
        let items = modes.into_iter().map(|mode| {
            let about = format!(
                "{} from {}, in {}",
                mode.threshold,
                count(mode.validators, "validator"),
                count(mode.iterations, "iteration")
            );
            let command = Command::SetMode { mode: mode.name.clone() };
            Item::new(&mode.name, about, |app| app.send(command))
        });
        let picker = Picker::new("Mode", items.collect::<Vec<_>>())
            .note("Your choice is recorded as an override.")
            .starting_at(run.mode().map_or("", |mode| &mode.name));
        self.open(picker);
    }

    pub fn show_stats(&mut self) {
        let project = self.project.clone();
        let gather = move || Stats::gather(&project.journal()?);
        self.wait_for("Reading the runs", gather, |app, stats| match stats {
            Ok(stats) => {
                let tables: String = stats.tables().iter().map(markdown).collect();
                app.open(Reader::new("Stats", Document::markdown(&tables)));
            }
            Err(cause) => app.complain(cause),
        });
    }
}

/// Names come from users' files, so all that Markdown could read as its own is escaped.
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

//! Lets the operator pick several of the repository's issues, and starts a run for each.

use std::collections::BTreeSet;
use std::rc::Rc;

use crate::forge::IssueSummary;
use crate::hub::Task;
use crate::text::{count, sentence};
use crate::tui::app::App;
use crate::tui::dialog::{Item, Picker};
use crate::tui::view::Tone;

/// How many of the most recently updated issues are listed.
const LISTED_ISSUES: usize = 200;

impl App {
    pub fn pick_issues(&mut self) {
        let local = self.project.local_repository();
        let read = move || local.base_remote()?.github()?.open_issues(LISTED_ISSUES);
        self.wait_for("Reading the issues", read, |app, issues| match issues {
            Ok(issues) if issues.is_empty() => app.toast.info("The repository has no open issue."),
            Ok(issues) => app.show_issues(issues.into(), BTreeSet::new()),
            Err(error) => app.toast.error(sentence(&error.to_string())),
        });
    }

    /// Choosing an issue picks it or lets it go, and shows the list again.
    fn show_issues(&mut self, issues: Rc<[IssueSummary]>, picked: BTreeSet<u32>) {
        let start = (!picked.is_empty()).then(|| {
            let references: Vec<_> = picked.iter().map(|number| format!("#{number}")).collect();
            Item::new(
                "Start",
                format!("{}: {}", count(picked.len(), "run"), references.join(", ")),
                |app| {
                    let tasks =
                        references.into_iter().map(|reference| Task::Text(reference.into()));
                    app.start_tasks(tasks.collect(), |_| None);
                },
            )
        });
        let items = issues.iter().map(|issue| {
            let (number, all, mut toggled) = (issue.number, issues.clone(), picked.clone());
            if !toggled.remove(&number) {
                toggled.insert(number);
            }
            let item =
                Item::new(format!("#{number}"), &issue.title, |app| app.show_issues(all, toggled));
            if picked.contains(&number) {
                item.tag(Tone::Success, "picked")
            } else {
                item.tag(Tone::Muted, issue.labels.join(", "))
            }
        });
        let picker = Picker::new("Start a run for each issue", start.into_iter().chain(items));
        self.dialogs.open(picker.note("Choose each issue that you want, and then choose Start."));
    }
}

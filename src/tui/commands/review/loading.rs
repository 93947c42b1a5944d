//! Opens the diff, and reads it again whenever the run's files may have changed.

use crate::engine::{Event, Step};
use crate::hub::Update;
use crate::project;
use crate::project::review::{DiffTarget, NotesFile, ReviewDiff};
use crate::tui::app::App;
use crate::tui::review::{DiffOverview, Review};
use crate::tui::run::Mode;
use crate::turn::Activity;

impl App {
    /// Opens the diff of a step, which may be an earlier take, or of the whole run if `step` is
    /// `None`.
    pub fn review(&mut self, step: Option<Step>) {
        self.review_target(step.map_or(DiffTarget::Run, |step| DiffTarget::Step(Box::new(step))));
    }

    pub fn review_target(&mut self, target: DiffTarget) {
        let Some(session) = self.session() else { return };
        let (project, id, run) = (self.project.clone(), session.id.clone(), session.run().clone());
        let seq = run.seq;
        let read = move || -> project::Result<_> {
            let Some(diff) = ReviewDiff::read(&project, &id, &run, &target, None)? else {
                return Ok(None);
            };
            let notes = NotesFile::of(&diff).load()?;
            let last_look = match target {
                DiffTarget::Run | DiffTarget::Since(_) => notes.last_look.as_ref(),
                DiffTarget::Step(_) | DiffTarget::Contestant(..) => None,
            };
            Ok(Some((DiffOverview::of(diff, target, &run, last_look)?, notes)))
        };
        self.wait_for("Reading the changes", read, move |app, read| match read {
            Ok(Some((overview, notes))) => {
                let mut review = Review::new(overview, notes);
                // Updates that arrived during the reading found no open diff to refresh.
                if app.run().is_some_and(|run| run.seq != seq || !run.running.is_empty()) {
                    review.mark_outdated();
                }
                if let Some(run_screen) = &mut app.page.run_screen {
                    run_screen.mode = Mode::Review(Box::new(review));
                }
                app.show_new_overview();
            }
            Ok(None) => app.toast.info("No file was changed."),
            Err(cause) => app.toast.error(cause),
        });
    }

    pub fn toggle_since_last_look(&mut self) {
        if let Some(review) = self.open_review() {
            review.toggle_since_last_look();
            self.refresh_overview();
        }
    }

    /// Refreshes the open diff, if there is one, after an update that may come with changed files.
    pub(in crate::tui::commands) fn refresh_review_after(&mut self, update: &Update) {
        if may_change_files(update)
            && let Some(review) = self.open_review()
        {
            review.mark_outdated();
            self.refresh_overview();
        }
    }

    /// Reads the open diff's list of files again in the background, if it is outdated.
    pub(super) fn refresh_overview(&mut self) {
        let Some(review) = self.open_review() else { return };
        let Some(request) = review.start_reading_overview() else { return };
        let notes_file = review.notes_file.clone();
        let Some(session) = self.session() else { return };
        let (project, id, run) = (self.project.clone(), session.id.clone(), session.run().clone());
        self.spawn(
            move || request.read(&project, &id, &run),
            move |app, overview| {
                let overview = overview.map_err(|cause| app.toast.error(cause)).unwrap_or_default();
                if let Some(review) = app.same_review(&notes_file) {
                    review.finish_reading_overview(overview);
                    app.show_new_overview();
                }
            },
        );
    }

    /// Records a new overview as the operator's last look, and starts whatever reading is due next.
    fn show_new_overview(&mut self) {
        if let Some(commit) = self.open_review().and_then(|review| review.unrecorded_look()) {
            self.update_notes(|notes| notes.last_look = Some(commit));
        }
        self.load_hunks();
        self.refresh_overview();
    }

    /// Reads the text of the open diff's selected file in the background, unless it is up to date.
    pub fn load_hunks(&mut self) {
        let Some(review) = self.open_review() else { return };
        let Some(request) = review.start_reading_file() else { return };
        let notes_file = review.notes_file.clone();
        self.spawn(
            move || (request.read(), request),
            move |app, (text, request)| {
                let text = text.map_err(|cause| app.toast.error(cause)).unwrap_or_default();
                if let Some(review) = app.same_review(&notes_file) {
                    review.finish_reading_file(request, text);
                    app.load_hunks();
                }
            },
        );
    }
}

/// Whether the diff may be different after this update. Any tool call counts, because a command or
/// an external tool can edit files without saying so.
fn may_change_files(update: &Update) -> bool {
    match update {
        Update::Activity(entry) => matches!(entry.activity, Activity::ToolEnded { .. }),
        Update::Record(record) => matches!(
            record.event,
            Event::FilesChanged { .. }
                | Event::AttemptEnded { .. }
                | Event::StepEnded { .. }
                | Event::Rewound { .. }
                | Event::RunStopped { .. }
        ),
        Update::Skipped => true,
        Update::Accepted | Update::Refused(_) | Update::Broken(_) | Update::Link(_) => false,
    }
}

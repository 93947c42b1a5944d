//! The screen of one run. This file tracks which view is shown and which pane has the focus.

mod agents;
mod availability;
mod bars;
mod choices;
mod files;
mod following;
mod inbox;
mod layout;
mod message_box;
mod navigate;
mod preview;
mod race;
mod session;

use std::path::Path;

use ratatui::layout::Rect;
use tokio::time::Instant;

use self::agents::AgentPanes;
pub use self::choices::{ChoiceAction, ChoiceKey, choice_keys};
use self::files::Files;
use self::inbox::Inbox;
pub use self::message_box::MessageBox;
use self::race::RaceView;
pub use self::session::Session;
use super::action::Scope;
use super::review::Review;
use super::view::{Document, Graph, Steps};
use crate::engine::{Ask, AskKind, Event, Step, StepId};
use crate::project::Project;
use crate::report;
use crate::store::TranscriptEntry;
use crate::turn::Activity;

#[derive(Clone, Copy, PartialEq)]
enum Focus {
    Steps,
    Agent,
    Files,
}

/// The view that fills the run's screen.
pub enum Mode {
    Overview,
    Inbox,
    Review(Box<Review>),
    /// The contestants of a race, side by side.
    Race(RaceView),
    /// The transcript of a take that a rewind superseded.
    Take(Box<Step>),
}

/// Whether a run's changes have reached the operator's files.
#[derive(Clone, Copy, PartialEq)]
pub enum ChangesStatus {
    Unknown,
    Unchanged,
    InPlace,
    /// The changes to this many files have not been applied.
    Unapplied(usize),
    /// The changes are committed on a branch that isn't checked out.
    OnBranch,
    Applied,
    /// The changes are applied, and the operator has also committed them.
    Committed,
}

impl ChangesStatus {
    pub fn is_applied(self) -> bool {
        matches!(self, Self::Applied | Self::Committed)
    }
}

/// The state of the screen that shows one run.
pub struct RunScreen {
    pub session: Session,
    pub mode: Mode,
    pub inbox: Inbox,
    pub files: Files,
    pub message_box: MessageBox,
    /// The message that asks for a fix, if the run has completed with a failed check or findings.
    pub fix_request: Option<String>,
    pub changes_status: ChangesStatus,
    /// The event number at which `changes_status` was computed. It stops a slow result from
    /// replacing a newer one.
    pub changes_status_seq: u64,
    /// Whether the selection follows the run's progress. Moving the selection by hand turns this
    /// off.
    pub following: bool,
    /// A step of the conversation that the selection follows instead of the whole run.
    followed_thread: Option<StepId>,
    focus: Focus,
    zoomed: bool,
    /// Whether the focused document has an active search.
    searching: bool,
    timeline: bool,
    steps: Steps,
    graph: Graph,
    agents: AgentPanes,
    /// The result of a run that has stopped with one.
    result: Option<Document>,
    /// The step that ended last. It stays visible while the next step waits to be started.
    last_ended: Option<StepId>,
    /// Where each pane was last drawn.
    pane_areas: Vec<(Rect, Focus, Option<StepId>)>,
}

impl RunScreen {
    pub fn new(session: Session, project: &Project) -> Self {
        let ended = |step: &&Step| step.history.spans.last().and_then(|(_, end)| *end);
        let steps = session.run().live_steps().filter(|step| ended(step).is_some());
        let last_follow_up = if session.is_completed() {
            session.run().follow_ups().last().map(|job| job.id)
        } else {
            None
        };
        let mut run_screen = Self {
            mode: Mode::Overview,
            inbox: Inbox::default(),
            files: Files::new(project, &session.id),
            changes_status: ChangesStatus::Unknown,
            changes_status_seq: 0,
            message_box: MessageBox::default(),
            fix_request: None,
            following: true,
            followed_thread: last_follow_up,
            focus: Focus::Steps,
            zoomed: false,
            searching: false,
            timeline: false,
            steps: Steps::default(),
            graph: Graph::default(),
            agents: AgentPanes::default(),
            result: None,
            last_ended: steps.max_by_key(ended).map(|step| step.id),
            pane_areas: Vec::new(),
            session,
        };
        run_screen.read_result();
        run_screen.follow();
        run_screen
    }

    pub fn scopes(&self) -> &'static [Scope] {
        use Scope::*;
        match (&self.mode, self.focus) {
            _ if self.message_box.is_focused() => &[Text, MessageBox, Attachments, App],
            (Mode::Review(_), _) => &[Ask, Diff, Run, Reading, Move, App],
            (Mode::Race(_), _) => &[Ask, Race, Run, Reading, Move, App],
            (Mode::Inbox | Mode::Take(_), _) => &[Ask, Conversation, Run, Reading, Move, App],
            (Mode::Overview, Focus::Files) => {
                &[Ask, Files, Conversation, Run, Reading, Step, Move, App]
            }
            (Mode::Overview, Focus::Agent) => &[Ask, Conversation, Run, Reading, Step, Move, App],
            (Mode::Overview, Focus::Steps) => &[Ask, Conversation, Run, Step, Reading, Move, App],
        }
    }

    pub fn selected(&self) -> Option<&Step> {
        self.session.run().step(self.steps.selected()?)
    }

    /// Shows the contestants of the race that `near` works in, or else of the latest race.
    pub fn show_race(&mut self, near: Option<StepId>) {
        let run = self.session.run();
        let near = near.and_then(|step| run.step(step));
        let Some(race) = near.and_then(|step| run.race_around(step)).or_else(|| run.latest_race())
        else {
            return;
        };
        let letter = near.and_then(|step| Some(race.contestant(step.contestant?)?.letter));
        if let Some(view) = RaceView::new(&race, letter) {
            self.mode = Mode::Race(view);
        }
    }

    /// Whether a race is going on, so that the run has no diff of its own yet.
    pub fn has_open_race(&self) -> bool {
        self.session.run().latest_race().is_some_and(|race| race.winner().is_none())
    }

    pub fn current_ask(&self) -> Option<&Ask> {
        self.inbox.current(self.session.run())
    }

    /// The merge step that the current ask is about, if that ask is a conflict.
    pub fn current_conflict(&self) -> Option<&Step> {
        let ask = self.current_ask().filter(|ask| matches!(ask.kind, AskKind::Conflict { .. }))?;
        self.session.run().step(ask.step?)
    }

    pub fn next_change(&self) -> Option<Instant> {
        let loading = self.agents.wants_frame().then(Instant::now);
        loading.or(self.inbox.guard.due())
    }

    /// Updates the screen's state before a frame. While the screen is `covered`, as by a dialog,
    /// the selection does not move.
    pub fn prepare(&mut self, covered: bool) {
        self.files.update_changed_files(self.session.run());
        self.inbox.prepare(self.session.run(), covered || self.message_box.is_focused());
        // A message can be on its way to a run without a hub only while the app asks for trust or
        // opens the run, and both of those cover the screen.
        if !covered && !self.session.is_live() {
            self.message_box.put_back_unconfirmed();
        }
        let is_empty = match &self.mode {
            Mode::Inbox => self.current_ask().is_none(),
            Mode::Race(view) => view.selected(self.session.run()).is_none(),
            Mode::Overview | Mode::Review(_) | Mode::Take(_) => false,
        };
        if is_empty {
            self.mode = Mode::Overview;
        }
        if !covered {
            self.follow();
        }
        self.searching = self.document().is_some_and(|document| !document.query().is_empty());
    }

    pub fn on_event(&mut self, event: &Event) {
        let run = self.session.run();
        match event {
            Event::StepEnded { step, .. } | Event::AttemptEnded { step, .. }
                if !run[*step].history.spans.is_empty() =>
            {
                self.last_ended = Some(*step);
            }
            Event::NotesSaved { step, .. } => self.files.record_notes_author(run[*step].name()),
            Event::BoardChanged { step, change } => {
                self.files.record_blackboard_author(&change.files, run[*step].name());
            }
            Event::RunStopped { .. } | Event::RunResumed { .. } => {
                self.changes_status = ChangesStatus::Unknown;
                self.read_result();
            }
            _ => {}
        }
    }

    pub fn on_activity(&mut self, entry: TranscriptEntry) {
        let Some(step) = self.session.run().step(entry.take.step) else { return };
        if let Activity::ToolEnded { edit: Some(edit), .. } = &entry.activity {
            self.files.record_author(Path::new(&edit.path), step.name());
        }
        self.agents.push(&self.session, step, entry);
    }

    /// Drops the cached transcripts after updates were missed, so that they are read from the
    /// journal again.
    pub fn reload_transcripts(&mut self) {
        self.agents = AgentPanes::default();
        self.read_result();
    }

    fn read_result(&mut self) {
        let Session { journal, .. } = &self.session;
        let run = self.session.run();
        let result = run.stop().and_then(|_| {
            report::of_run(run, journal).unwrap_or_else(|cause| Some(cause.to_string()))
        });
        self.fix_request = if run.is_completed() {
            // An error in reading the journal is already shown in place of the result.
            report::hand_off::fix_request(run, journal).unwrap_or_default()
        } else {
            None
        };
        self.result = result.map(|text| match run.pasted {
            Some(_) => Document::source("hub_results.json", &text),
            None => Document::markdown(&report::with_verdict(run, &text)),
        });
    }

    fn shows_result(&self) -> bool {
        self.following && self.followed_thread.is_none() && self.result.is_some()
    }

    /// Whether this pane gets the keys. None does while the message box has the focus.
    fn has_focus(&self, pane: Focus) -> bool {
        self.focus == pane && !self.message_box.is_focused()
    }

    /// The document that scrolling, searching and copying act on.
    pub fn document(&mut self) -> Option<&mut Document> {
        let shows_result = self.shows_result();
        Some(match (&mut self.mode, self.focus) {
            (Mode::Inbox, _) => &mut self.inbox.details,
            (Mode::Review(review), _) => review.diff.document(),
            (Mode::Race(view), _) => view.document()?,
            (Mode::Take(step), _) => self.agents.document(&self.session, step),
            (Mode::Overview, Focus::Files) => &mut self.files.preview.document,
            (Mode::Overview, _) if shows_result => self.result.as_mut()?,
            (Mode::Overview, _) => {
                let step = self.session.run().step(self.steps.selected()?)?;
                self.agents.document(&self.session, step)
            }
        })
    }
}

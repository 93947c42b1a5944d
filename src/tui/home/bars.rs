//! The header above the board, and the status line and the key hints below it.

use ratatui::text::{Line, Span};

use super::row::group_tone;
use super::{Focus, Home};
use crate::board::{ChangeStatus, Group, Scope};
use crate::config::Catalog;
use crate::project::RunOptions;
use crate::text::count;
use crate::tui::action::Action;
use crate::tui::commands::describe_billing;
use crate::tui::keymap::Keymap;
use crate::tui::view::{Appearance, Tone, spread};

/// The room that the counts leave for the names of the app and the project.
const MIN_NAME_WIDTH: usize = 26;

impl Home {
    /// The header: whose runs are listed, how many are in each group, and what they cost today.
    pub fn header(
        &self,
        catalog: &Catalog,
        max_width: usize,
        appearance: &Appearance,
    ) -> Line<'static> {
        let project = match self.board.scope() {
            Scope::Project => {
                catalog.locations.project.file_name().unwrap_or_default().to_string_lossy()
            }
            Scope::AllProjects => "all projects".into(),
        };
        let left = vec![
            appearance.span(Tone::Heading, "harness-tui"),
            "  ".into(),
            appearance.span(Tone::Strong, project),
        ];
        let groups = [Group::NeedsYou, Group::Working, Group::Queued, Group::ReadyToReview];
        let mut counts: Vec<_> =
            groups.into_iter().filter_map(|group| self.group_count(group, appearance)).collect();
        let today = self.board.usage_today();
        let cost = (today.tokens() > 0 || today.usd > 0.0)
            .then(|| appearance.span(Tone::Text, format!("   {today} today")));
        // The least urgent counts go first.
        let room = max_width.saturating_sub(MIN_NAME_WIDTH);
        while counts.len() > 1 && counts.iter().chain(&cost).map(Span::width).sum::<usize>() > room
        {
            counts.pop();
        }
        spread(&left.into(), &counts.into_iter().chain(cost).collect(), max_width, appearance)
    }

    fn group_count(&self, group: Group, appearance: &Appearance) -> Option<Span<'static>> {
        let runs = self.board.group(group).count();
        let words = match (group, runs) {
            (_, 0) => return None,
            (Group::NeedsYou, 2..) => "need you",
            (Group::ReadyToReview, _) => "to review",
            (Group::NeedsYou | Group::Working | Group::Queued | Group::Done, _) => group.name(),
        };
        Some(appearance.span(group_tone(group), format!("   {runs} {words}")))
    }

    /// Returns the status line. In the list, it is that of the selected run, and the keys of its ask
    /// may replace the footer.
    pub fn status(
        &mut self,
        catalog: &Catalog,
        options: &RunOptions,
        max_width: usize,
        keymap: &Keymap,
        appearance: &Appearance,
    ) -> (Line<'static>, Option<Line<'static>>) {
        let (is_on_runs, is_in_inbox) = (self.is_on_runs(), self.focus == Focus::Inbox);
        match self.selected_screen_mut().filter(|_| is_on_runs) {
            Some(screen) => screen.status_line(is_in_inbox, max_width, keymap, appearance),
            None if is_on_runs => (Line::default(), None),
            None => (self.task_status(catalog, options, keymap, appearance), None),
        }
    }

    /// The number of config warnings, and the next task's backend with its billing.
    fn task_status(
        &self,
        catalog: &Catalog,
        options: &RunOptions,
        keymap: &Keymap,
        appearance: &Appearance,
    ) -> Line<'static> {
        let mut line = Line::default();
        if !catalog.warnings().is_empty() {
            let warnings = count(catalog.warnings().len(), "warning");
            line.push_span(
                appearance.span(Tone::Warning, format!("{} {warnings} ", appearance.glyphs.ask)),
            );
            line.push_span(
                appearance.span(Tone::Muted, format!("({})   ", keymap.label(Action::Warnings))),
            );
        }
        let config = &catalog.config;
        let options = self.overrides.apply_to(options);
        let chosen = options.backend.as_ref().or(config.backend.as_ref());
        match chosen.and_then(|name| config.backends.get_key_value(name)) {
            _ if let Some(host) = &options.host => {
                let backend = options.backend.as_deref().unwrap_or("its default backend");
                line.push_span(appearance.span(Tone::Text, format!("On {host}, with {backend}")));
                if !self.overrides.is_empty() {
                    line.push_span(appearance.span(Tone::Accent, " (this task only)"));
                }
            }
            Some((name, backend)) => {
                let model = options.model.as_ref().or(backend.model.as_ref());
                let model = model.map(|model| format!("/{model}")).unwrap_or_default();
                let effort = options.effort.map(|effort| format!(", {} effort", effort.name()));
                let effort = effort.unwrap_or_default();
                line.push_span(
                    appearance.span(Tone::Text, format!("Backend: {name}{model}{effort}")),
                );
                if !self.overrides.is_empty() {
                    line.push_span(appearance.span(Tone::Accent, " (this task only)"));
                }
                line.push_span(appearance.span(
                    Tone::Muted,
                    format!(" {} {}", appearance.glyphs.dot, describe_billing(backend)),
                ));
            }
            None => line.push_span(
                appearance.span(Tone::Muted, "No backend yet: your first task will ask for one."),
            ),
        }
        line
    }

    /// The actions that the footer offers, the most useful first, each with its label.
    pub fn footer_actions(&self, catalog: &Catalog) -> Vec<(Action, &'static str)> {
        let has_runs = !self.board.rows().is_empty();
        let scope = match self.board.scope() {
            Scope::Project => (Action::AllProjects, "all projects"),
            Scope::AllProjects => (Action::AllProjects, "this project"),
        };
        let own = |action: Action| (action, action.spec().hint);
        let task_options = if catalog.config.hosts.is_empty() {
            own(Action::TaskOptions)
        } else {
            (Action::TaskOptions, "host")
        };
        match self.focus {
            Focus::Task => [(Action::Submit, "start"), own(Action::StartAndOpen)]
                .into_iter()
                .chain(has_runs.then_some((Action::Back, "runs")))
                .chain([own(Action::RemoveAttachment), (Action::NextPane, "team")])
                .chain([own(Action::NextPace), own(Action::Backend), task_options])
                .chain([own(Action::NextWaiting), own(Action::Issues), scope])
                .collect(),
            Focus::Teams => vec![(Action::Open, "choose"), (Action::NextPane, "runs")],
            Focus::Filter => vec![(Action::Submit, "keep the filter"), (Action::Back, "clear it")],
            Focus::Runs | Focus::Inbox => {
                let row = self.runs.selected();
                let is_archived = row.is_some_and(|row| row.is_archived);
                let is_unapplied = row.is_some_and(|row| row.changes == ChangeStatus::Unapplied);
                let waits = row.is_some_and(|row| row.group == Group::NeedsYou);
                let request = row.and_then(|row| row.pull_request.as_ref());
                let needs_fix = request.is_some_and(|request| request.needs_work());
                let is_unpushed = row.is_some_and(|row| {
                    row.changes == ChangeStatus::Committed
                        && (request.is_none() || row.group == Group::ReadyToReview)
                });
                let ways_to_ship = [Action::Apply, Action::Commit, Action::PullRequest];
                let archived =
                    if self.runs.shows_archived() { "hide archived" } else { "archived" };
                [own(Action::Open), own(Action::NextWaiting)]
                    .into_iter()
                    .chain([Action::Step, Action::Continue].map(own).into_iter().filter(|_| waits))
                    .chain([own(Action::DiffRun)])
                    .chain(needs_fix.then_some((Action::FixPullRequest, "fix PR")))
                    .chain(ways_to_ship.map(own).into_iter().filter(|_| is_unapplied))
                    .chain(is_unpushed.then_some(own(Action::PullRequest)))
                    .chain([own(Action::Message), (Action::NextPane, "new task")])
                    .chain([own(Action::Filter), (Action::StopRun, "stop")])
                    .chain([(Action::Archive, if is_archived { "unarchive" } else { "archive" })])
                    .chain([own(Action::Rename), scope, (Action::ShowArchived, archived)])
                    .chain(is_unapplied.then_some(own(Action::Discard)))
                    .collect()
            }
        }
    }
}

//! Rewinding a step, and going back to its earlier takes.

use std::collections::BTreeSet;

use super::debug::reroute_items;
use crate::engine::Change;
use crate::engine::{OperatorCommand, Reroute, Run, Step, StepId, StepKind};
use crate::text::{command_headline, count};
use crate::tui::app::App;
use crate::tui::dialog::{Confirm, Item, Picker, Prompt};
use crate::tui::run::Mode;

/// How many of the commands that a rewind can't undo are listed.
const COMMANDS_LISTED: usize = 5;
const MAX_COMMAND_WIDTH: usize = 64;

impl App {
    pub(super) fn rewind(&mut self, target: &Step) {
        let Some(prompt) = self.prompt_of(target) else { return };
        let Some(run) = self.run() else { return };
        let (step, title) = (target.id, format!("Rewind step {}, {}", target.id, target.name()));
        let redo = move |app: &mut Self, prompt, to| {
            app.send(OperatorCommand::Rewind { step, prompt, to })
        };
        let mut items =
            vec![Item::new("Redo it", "as it is", move |app| redo(app, None, Reroute::default()))];
        if matches!(target.spec.kind, StepKind::Operator { .. })
            && target.is_completed()
            && let Some(change) = target.history.changes.last().map(Change::reversed)
        {
            let take_back = move |app: &mut Self| app.send(OperatorCommand::Adopt { change });
            items.insert(
                0,
                Item::new("Take it back", "in a new step, keeping all later work", take_back),
            );
        }
        if let (StepKind::Agent { .. }, Some(route)) = (&target.spec.kind, run.route(target)) {
            let title = format!("{title}: the new prompt");
            let note = if target.prompt().is_some() {
                "This replaces the step's prompt. The run's task stays as it is."
            } else {
                "The agent gets this in addition to the run's task. To change the task, start a new run."
            };
            items.push(Item::new("Another prompt", target.title(), move |app| {
                let send = move |app: &mut Self, text| redo(app, Some(text), Reroute::default());
                let dialog = Prompt::multiline(title, "rewind", send).text(&prompt);
                app.dialogs.open(dialog.note(note));
            }));
            items.extend(reroute_items(route, move |app, to| redo(app, None, to)));
        }
        self.dialogs.open(Picker::new(title, items).note(consequences(run, step)));
    }

    pub fn undo_rewind(&mut self) {
        let Some(latest) = self.session().and_then(|session| session.run().rewinds.latest()) else {
            return;
        };
        let text = format!(
            "Step {} and its dependents go back to what they were before the last rewind. \
             The newer takes stay in the history, and doing this again returns to them.",
            latest.step
        );
        self.dialogs.open(Confirm::new("Return to the earlier take?", &text, "return", |app| {
            app.send(OperatorCommand::UndoRewind)
        }));
    }

    pub(super) fn pick_take(&mut self, id: StepId) {
        let Some(run) = self.run() else { return };
        let mut items = Vec::new();
        for (number, take) in (1..).zip(run.earlier_takes(id)) {
            let about = format!("{}, {}, {}", take.name(), take.status(), take.title());
            let read = take.clone();
            let compared = take.clone();
            items.push(Item::new(format!("Take {number}: transcript"), about, |app| {
                if let Some(run_screen) = &mut app.page.run_screen {
                    run_screen.mode = Mode::Take(Box::new(read));
                }
            }));
            if take.range().is_some() {
                let files = count(take.files().len(), "file");
                items.push(Item::new(format!("Take {number}: diff"), files, |app| {
                    app.review(Some(compared))
                }));
            }
        }
        let latest = run.rewinds.latest().filter(|latest| latest.can_return);
        if latest.is_some_and(|latest| latest.steps.iter().any(|step| step.id == id)) {
            items.push(Item::new(
                "Return",
                "to what the last rewind superseded",
                Self::undo_rewind,
            ));
        }
        self.dialogs.open(Picker::new(format!("Earlier takes of step {id}"), items));
    }
}

/// Describes what a rewind would redo, what it would drop and what it could not undo.
pub(super) fn consequences(run: &Run, step: StepId) -> String {
    let plan = run.plan_rewind(step);
    let names = |steps: &BTreeSet<StepId>| {
        steps.iter().map(|id| format!("{id} {}", run[*id].name())).collect::<Vec<_>>().join(", ")
    };
    let mut lines = vec![format!("Redone: {}", names(&plan.redone))];
    if !plan.dropped.is_empty() {
        lines.push(format!("Dropped, and planned anew if still wanted: {}", names(&plan.dropped)));
    }
    let messages = run.follow_ups().filter(|job| plan.dropped.contains(&job.id)).count();
    if messages > 0 {
        lines.push(format!(
            "That includes {} of yours, which won't be sent again.",
            count(messages, "message")
        ));
    }
    let commands = run.irreversible_commands(&plan);
    if !commands.is_empty() {
        lines.push(
            "Files go back, but not what these commands did outside the workspace:".to_owned(),
        );
        let listed = commands.iter().take(COMMANDS_LISTED);
        lines.extend(listed.map(|(id, command)| {
            format!("  {id}: {}", command_headline(command, MAX_COMMAND_WIDTH))
        }));
        if let more @ 1.. = commands.len().saturating_sub(COMMANDS_LISTED) {
            lines.push(format!("  and {more} more"));
        }
    }
    lines.join("\n")
}

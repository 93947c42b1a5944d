//! Answers the ask that is currently shown, in a run or on the board.

use super::pickers::{AgentChoice, agent_picker, team_agents};
use crate::board::RunKey;
use crate::engine::{Ask, AskId, AskKind, Choice, OperatorCommand};
use crate::tui::action::Action;
use crate::tui::app::App;
use crate::tui::dialog::{Confirm, Prompt};
use crate::tui::keymap::Key;
use crate::tui::run::{ChoiceAction, ChoiceKey, Mode, choice_keys};

impl App {
    /// Answers the current ask. `key` is the key that was pressed, or `None` if the palette was
    /// used.
    pub fn answer(&mut self, action: Action, key: Option<Key>) {
        let is_pressed = |other: &Key| action == Action::Choose && Some(*other) == key;
        let index = self.keymap.keys(action).iter().position(is_pressed).unwrap_or(0);
        let is_on_board = self.page.visible_run().is_none();
        let Some(run_screen) = self.page.answering_screen() else { return };
        let Some(ask) = run_screen.current_ask().cloned() else { return };
        let run = run_screen.session.run();
        let matches_action =
            |choice_key: &ChoiceKey| choice_key.action == action && choice_key.index == index;
        let Some(ChoiceKey { effect, label, .. }) =
            choice_keys(run, &ask).into_iter().find(matches_action)
        else {
            return;
        };
        if !run_screen.inbox.guard.admit() {
            let mark = self.appearance.glyphs.ask;
            return self.toast.info(format!(
                "Too early: wait until the request is marked {mark}, then press the key."
            ));
        }
        let allows = matches!(action, Action::Yes | Action::Always)
            || matches!(effect, ChoiceAction::Answer(Choice::Everywhere, _));
        if run_screen.inbox.needs_reading && allows {
            return if is_on_board {
                self.page.home.open_inbox()
            } else {
                run_screen.mode = Mode::Inbox
            };
        }
        // A text box opens at once, so that it gets the letters that follow.
        let takes_prose = matches!(effect, ChoiceAction::Write(choice) if choice != Choice::Always);
        let run = run_screen.session.key();
        let submit = move |app: &mut Self| app.submit_if_still_shown(&run, ask.id, effect);
        match key.filter(|key| key.is_text() && !takes_prose) {
            Some(key) => {
                self.toast
                    .info(format!("Answering \"{label}\"; another key now would cancel that."));
                self.delay_key(key, "Not answered", submit);
            }
            None => submit(self),
        }
    }

    /// Gives an answer, unless its ask was answered elsewhere or is no longer the one on screen.
    fn submit_if_still_shown(&mut self, run: &RunKey, ask: AskId, effect: ChoiceAction) {
        let screen = self.page.answering_screen().filter(|screen| screen.session.key() == *run);
        let current = screen.and_then(|screen| screen.current_ask());
        if let Some(ask) = current.filter(|shown| shown.id == ask).cloned() {
            // The next ask must be visible for a moment before it accepts a key.
            self.disarm_ask();
            self.submit_answer(run, &ask, effect);
        }
    }

    fn submit_answer(&mut self, key: &RunKey, ask: &Ask, effect: ChoiceAction) {
        let Some(run_screen) = self.page.answering_screen() else { return };
        let run = run_screen.session.run();
        let is_remote = run_screen.session.host.is_some();
        let sentence = run.describe(ask);
        let target = AnswerTarget { run: key.clone(), ask: ask.id };
        match effect {
            ChoiceAction::Answer(choice, text) => target.send(self, choice, text),
            ChoiceAction::Write(choice) => {
                self.dialogs.open(prompt(target, ask, choice).note(sentence))
            }
            ChoiceAction::End(choice) => {
                let text = "This ends the whole run, and cancels its running steps. The work so far is kept.";
                self.dialogs.open(Confirm::new("End the run?", text, "end it", move |app| {
                    target.send(app, choice, None)
                }));
            }
            ChoiceAction::Override => {
                let text = format!(
                    "{sentence}.\n\nTo accept the work anyway is recorded as your override."
                );
                self.dialogs.open(Confirm::new(
                    "Override the loop?",
                    &text,
                    "accept it",
                    move |app| target.send(app, Choice::Override, None),
                ));
            }
            ChoiceAction::PickAgent => {
                let author = match &ask.kind {
                    AskKind::Conflict { files, .. } => run.resolver(files, None).ok(),
                    _ => None,
                };
                let writers = team_agents(run).filter(AgentChoice::can_write);
                let pick =
                    move |app: &mut Self, agent| target.send(app, Choice::Agent, Some(agent));
                let picker = agent_picker("Who resolves it?", writers, pick);
                self.dialogs.open(picker.starting_at(&author.unwrap_or_default()));
            }
            // The paths come from the host, and could name any file here.
            ChoiceAction::Editor(_) if is_remote => {
                self.toast.error("The conflicting files are on the run's host.");
            }
            ChoiceAction::Editor(files) => self.edit_files(files),
            ChoiceAction::Later => {
                run_screen.inbox.move_by(run, 1);
                self.toast.info("Left open: this request has no harmless way to decline.");
            }
        }
    }
}

/// The ask that an answer is for. It names the run, because the board's selection may move while a
/// dialog is open.
struct AnswerTarget {
    run: RunKey,
    ask: AskId,
}

impl AnswerTarget {
    fn send(&self, app: &mut App, choice: Choice, text: Option<String>) {
        let answer = OperatorCommand::Answer { ask: self.ask, choice, text };
        if app.session().is_some_and(|session| session.key() == self.run) {
            app.send(answer);
        } else if let Some(row) = app.page.home.board.row(&self.run).cloned() {
            app.on_run_of(row, |app| app.send(answer));
        } else {
            app.toast.error("Not answered: the run is no longer on the board.");
        }
    }
}

fn prompt(target: AnswerTarget, ask: &Ask, choice: Choice) -> Prompt {
    // The title is also the key of the draft, which must not turn up in another run's ask.
    let name = format!("ask {}.{}", target.run.run, ask.id);
    let title = |what: &str| format!("{what} ({name})");
    let send = move |app: &mut App, text| target.send(app, choice, Some(text));
    match (choice, &ask.kind) {
        (Choice::Always, AskKind::Permission(request)) => Prompt::multiline(
            title("Always allow in this project, one rule a line"),
            "allow and save",
            send,
        )
        .text(&request.rules.join("\n")),
        (Choice::Deny, _) => Prompt::multiline(title("Why not?"), "deny", send),
        (Choice::Raise, _) => Prompt::single_line(title("Raise the limit to"), "raise", send),
        (Choice::Guidance, _) => {
            Prompt::multiline(title("Guidance for the next attempt"), "retry", send)
        }
        _ => Prompt::multiline(title("Your answer"), "answer", send),
    }
}

//! Answers the ask that is currently shown.

use tokio::time::{Instant, sleep_until};

use super::pickers::{AgentChoice, agent_picker, team_agents};
use crate::engine::{Ask, AskKind, Choice, OperatorCommand};
use crate::tui::action::Action;
use crate::tui::app::App;
use crate::tui::dialog::{Confirm, Prompt};
use crate::tui::keymap::Key;
use crate::tui::run::{ChoiceAction, ChoiceKey, Mode, choice_keys};
use crate::tui::typing::{PAUSE, PendingAnswer};

impl App {
    /// Answers the current ask. `key` is the key that was pressed, or `None` if the palette was
    /// used.
    pub fn answer(&mut self, action: Action, key: Option<Key>) {
        let is_pressed = |other: &Key| action == Action::Choose && Some(*other) == key;
        let index = self.keymap.keys(action).iter().position(is_pressed).unwrap_or(0);
        let Some(run_screen) = &mut self.page.run_screen else { return };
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
            run_screen.mode = Mode::Inbox;
            return;
        }
        // A text box opens at once, so that it gets the letters that follow.
        let takes_prose = matches!(effect, ChoiceAction::Write(choice) if choice != Choice::Always);
        match key.filter(|key| key.is_text() && !takes_prose) {
            Some(key) => {
                self.toast
                    .info(format!("Answering \"{label}\"; another key now would cancel that."));
                self.delay_answer(PendingAnswer { ask: ask.id, effect, key, due: Instant::now() });
            }
            None => self.submit_answer(&ask, effect),
        }
    }

    /// Holds an answer back until the keyboard has been quiet for a moment.
    pub fn delay_answer(&mut self, pending: PendingAnswer) {
        let Some(run_screen) = &mut self.page.run_screen else { return };
        let due = Instant::now() + PAUSE;
        run_screen.inbox.pending = Some(PendingAnswer { due, ..pending });
        self.jobs.start(sleep_until(due), move |app, ()| {
            let Some(run_screen) = &mut app.page.run_screen else { return };
            if let Some(pending) = run_screen.inbox.pending.take_if(|pending| pending.due == due) {
                app.submit_pending_answer(pending);
            }
        });
    }

    /// Sends a delayed answer, unless its ask was answered elsewhere or is no longer the current
    /// one.
    pub fn submit_pending_answer(&mut self, PendingAnswer { ask, effect, .. }: PendingAnswer) {
        self.toast.dismiss();
        let current = self.page.run_screen.as_ref().and_then(|run_screen| run_screen.current_ask());
        if let Some(ask) = current.filter(|shown| shown.id == ask).cloned() {
            // The next ask must be visible for a moment before it accepts a key.
            self.disarm_ask();
            self.submit_answer(&ask, effect);
        }
    }

    fn submit_answer(&mut self, ask: &Ask, effect: ChoiceAction) {
        let Some(run_screen) = &mut self.page.run_screen else { return };
        let run = run_screen.session.run();
        let id = ask.id;
        let sentence = run.describe(ask);
        let answer = move |choice, text| OperatorCommand::Answer { ask: id, choice, text };
        match effect {
            ChoiceAction::Answer(choice, text) => self.send(answer(choice, text)),
            ChoiceAction::Write(choice) => self.dialogs.open(prompt(ask, choice).note(sentence)),
            ChoiceAction::End(choice) => {
                let text = "This ends the whole run, and cancels its running steps. The work so far is kept.";
                self.dialogs.open(Confirm::new("End the run?", text, "end it", move |app| {
                    app.send(answer(choice, None))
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
                    move |app| app.send(answer(Choice::Override, None)),
                ));
            }
            ChoiceAction::PickAgent => {
                let writers = team_agents(run).filter(AgentChoice::can_write);
                self.dialogs.open(agent_picker("Who resolves it?", writers, move |app, agent| {
                    app.send(answer(Choice::Agent, Some(agent)));
                }));
            }
            ChoiceAction::Editor(files) => self.edit_files(files),
            ChoiceAction::Later => {
                run_screen.inbox.move_by(run, 1);
                self.toast.info("Left open: this request has no harmless way to decline.");
            }
        }
    }
}

fn prompt(ask: &Ask, choice: Choice) -> Prompt {
    let id = ask.id;
    let send = move |app: &mut App, text| {
        app.send(OperatorCommand::Answer { ask: id, choice, text: Some(text) })
    };
    let title = |what: &str| format!("{what} (ask {id})");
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

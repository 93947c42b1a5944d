//! Answering the ask on show.

use tokio::time::{Instant, sleep_until};

use crate::engine::{Ask, AskKind, Choice, Command};
use crate::tui::action::Action;
use crate::tui::app::{App, job};
use crate::tui::dialog::{Confirm, Prompt};
use crate::tui::keymap::Key;
use crate::tui::run::{ChoiceAction, ChoiceKey, Mode, choices};
use crate::tui::typing::{PAUSE, PendingAnswer};
use crate::turn::Access;

impl App {
    /// Answers the ask on show. `key` is the key that was pressed, unless the palette was used.
    pub fn answer(&mut self, action: Action, key: Option<Key>) {
        let is_pressed = |other: &Key| action == Action::Choose && Some(*other) == key;
        let index = self.keymap.keys(action).iter().position(is_pressed).unwrap_or(0);
        let Some(cockpit) = &mut self.page.cockpit else { return };
        let Some(ask) = cockpit.ask_on_show().cloned() else { return };
        let run = cockpit.session.run();
        let is_meant = |offer: &ChoiceKey| offer.action == action && offer.index == index;
        let Some(ChoiceKey { way, words, .. }) = offers(run, &ask).into_iter().find(is_meant)
        else {
            return;
        };
        if !cockpit.inbox.guard.admit() {
            let mark = self.look.glyphs.ask;
            return self.say(format!("Too early: an ask takes keys once it is marked {mark}."));
        }
        let allows = matches!(action, Action::Yes | Action::Always)
            || matches!(way, ChoiceAction::Answer(Choice::Everywhere, _));
        if cockpit.inbox.needs_reading && allows {
            cockpit.mode = Mode::Inbox;
            return;
        }
        // A text box opens at once, so that it gets the letters that follow.
        let takes_prose = matches!(way, ChoiceAction::Write(choice) if choice != Choice::Always);
        match key.filter(|key| key.is_text() && !takes_prose) {
            Some(key) => {
                self.say(format!("Answering \"{words}\"; another key now would cancel that."));
                self.await_pause(PendingAnswer { ask: ask.id, way, key, due: Instant::now() });
            }
            None => self.give_answer(&ask, way),
        }
    }

    /// Holds an answer back until the keyboard has been quiet for a moment.
    pub fn await_pause(&mut self, pending: PendingAnswer) {
        let Some(cockpit) = &mut self.page.cockpit else { return };
        let due = Instant::now() + PAUSE;
        cockpit.inbox.pending = Some(PendingAnswer { due, ..pending });
        self.jobs.push(job(sleep_until(due), move |app, ()| {
            let Some(cockpit) = &mut app.page.cockpit else { return };
            if let Some(pending) = cockpit.inbox.pending.take_if(|pending| pending.due == due) {
                app.give_pending_answer(pending);
            }
        }));
    }

    /// Does nothing if the ask was answered from elsewhere, or another is on show by now.
    pub fn give_pending_answer(&mut self, PendingAnswer { ask, way, .. }: PendingAnswer) {
        self.toast = None;
        let on_show = self.page.cockpit.as_ref().and_then(|cockpit| cockpit.ask_on_show());
        if let Some(ask) = on_show.filter(|shown| shown.id == ask).cloned() {
            // The next ask must be seen for a moment of its own.
            self.disarm();
            self.give_answer(&ask, way);
        }
    }

    fn give_answer(&mut self, ask: &Ask, way: ChoiceAction) {
        let Some(cockpit) = &mut self.page.cockpit else { return };
        let run = cockpit.session.run();
        let (id, sentence) = (ask.id, run.describe(ask));
        let answer = move |choice, text| Command::Answer { ask: id, choice, text };
        match way {
            ChoiceAction::Answer(choice, text) => self.send(answer(choice, text)),
            ChoiceAction::Write(choice) => self.open(prompt(ask, choice).note(sentence)),
            ChoiceAction::End(choice) => {
                let text = "This ends the whole run, and cancels its running steps. The work so far is kept.";
                self.open(Confirm::new("End the run?", text, "end it", move |app| {
                    app.send(answer(choice, None))
                }));
            }
            ChoiceAction::Override => {
                let text = format!(
                    "{sentence}.\n\nTo accept the work anyway is recorded as your override."
                );
                self.open(Confirm::new("Override the loop?", &text, "accept it", move |app| {
                    app.send(answer(Choice::Override, None))
                }));
            }
            ChoiceAction::PickAgent => {
                let writers = run.agents.values().filter(|role| role.access == Access::Write);
                let writers =
                    writers.map(|role| (role.name.clone(), role.summary.clone())).collect();
                self.open(super::debug::agent_picker(
                    "Who resolves it?",
                    writers,
                    move |app, agent| {
                        app.send(answer(Choice::Agent, Some(agent)));
                    },
                ));
            }
            ChoiceAction::Editor(files) => self.edit_files(files),
            ChoiceAction::Later => {
                cockpit.inbox.move_by(run, 1);
                self.say("Left open: every answer to this one has a price.");
            }
        }
    }
}

fn prompt(ask: &Ask, choice: Choice) -> Prompt {
    let id = ask.id;
    let send =
        move |app: &mut App, text| app.send(Command::Answer { ask: id, choice, text: Some(text) });
    let title = |what: &str| format!("{what} (ask {id})");
    match (choice, &ask.kind) {
        (Choice::Always, AskKind::Permission(wish)) => Prompt::lines(
            title("Always allow in this project, one rule a line"),
            "allow and save",
            send,
        )
        .text(&wish.rules.join("\n")),
        (Choice::Deny, _) => Prompt::lines(title("Why not?"), "deny", send),
        (Choice::Raise, _) => Prompt::line(title("Raise the limit to"), "raise", send),
        (Choice::Guidance, _) => {
            Prompt::lines(title("Guidance for the next attempt"), "retry", send)
        }
        _ => Prompt::lines(title("Your answer"), "answer", send),
    }
}

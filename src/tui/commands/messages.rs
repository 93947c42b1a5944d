//! Writes messages to agents, interrupts agents, and edits messages that were sent.

use super::connection::IfStopped;
use super::rewind::consequences;
use crate::engine::{OperatorCommand, Reroute, StepId};
use crate::engine::{StepRole, StoredText};
use crate::tui::DEFAULT_TEAM;
use crate::tui::action::Action;
use crate::tui::app::App;
use crate::tui::dialog::{Item, Picker, Prompt};

/// When an agent that is at work gets a message.
#[derive(Clone, Copy)]
enum Delivery {
    BeforeNextModelCall,
    Interrupting,
}

impl App {
    /// Gives the message box the focus, addressed to the selected agent or else to the lead.
    pub fn write_message(&mut self) {
        let Some(run_screen) = &self.page.run_screen else { return };
        if let Some(recipient) = run_screen.recipient().map(|step| step.id) {
            self.write_message_to(recipient);
        }
    }

    fn write_message_to(&mut self, recipient: StepId) {
        let Some(run_screen) = &mut self.page.run_screen else { return };
        run_screen.focus_message_box(recipient);
        let completions = &mut run_screen.message_box.composer.completions;
        completions.files = self.page.home.task.composer.completions.files.clone();
        completions.commands = self.project.catalog.commands().cloned().collect();
    }

    /// Handles an action while the message box has the focus, and returns whether it was one that
    /// the box takes.
    pub fn on_message_box_action(&mut self, action: Action) -> bool {
        let Some(run_screen) = &mut self.page.run_screen else { return false };
        let composer = &mut run_screen.message_box.composer;
        match action {
            Action::Submit | Action::NextPane if composer.complete() => self.refresh_attachments(),
            Action::Back if composer.completions.is_open() => composer.completions.dismiss(),
            // Tab is pressed to complete a word. If it left the box, the next words would be keys.
            Action::NextPane | Action::PreviousPane => {}
            Action::Back | Action::Quit => {
                run_screen.message_box.leave();
            }
            Action::Newline => composer.insert("\n"),
            Action::Editor => self.edit_composer_text(),
            Action::InterruptAndSend if composer.is_blank() => self.perform(Action::Interrupt),
            Action::Submit if composer.is_blank() => self.toast.info("Type a message first."),
            Action::Submit => self.send_message(Delivery::BeforeNextModelCall),
            Action::InterruptAndSend => self.send_message(Delivery::Interrupting),
            Action::ScrollUp => self.act_on_document(Action::PageUp),
            Action::ScrollDown => self.act_on_document(Action::PageDown),
            Action::EditMessage => self.pick_message_to_edit(),
            _ => return false,
        }
        true
    }

    fn send_message(&mut self, delivery: Delivery) {
        self.compose(move |app, content| {
            let Some(run_screen) = &mut app.page.run_screen else { return };
            let Some(step) = run_screen.message_box.addressed_step() else { return };
            let command = match delivery {
                Delivery::BeforeNextModelCall => OperatorCommand::Message { step, content },
                Delivery::Interrupting => OperatorCommand::InterruptWith { step, content },
            };
            run_screen.message_box.record_sent(command.clone());
            // The run is resumed when the hub has accepted the message, because it may stop while
            // the message is on its way.
            app.send_all(vec![command], IfStopped::Stay);
        });
    }

    /// Shows the conversation that a message went to, and lets a stopped run go on at its pace.
    pub(super) fn on_message_accepted(&mut self, step: StepId) {
        let Some(run_screen) = &mut self.page.run_screen else { return };
        run_screen.follow_thread(step);
        let session = &run_screen.session;
        if session.is_active() || session.is_awaiting_reply_to(&OperatorCommand::Resume) {
            return;
        }
        // At the Step pace, a step that had not ended would otherwise wait for another key.
        let run = session.run();
        let recipient = run.recipient(&run[step]);
        let dispatch = (recipient.is_pending() && !recipient.messages.is_empty())
            .then_some(OperatorCommand::Dispatch { step: Some(recipient.id) });
        self.send_and_resume(dispatch.into_iter().collect());
    }

    pub fn interrupt_agent(&mut self) {
        let Some(run_screen) = &self.page.run_screen else { return };
        if let Some(step) = run_screen.recipient().map(|step| step.id) {
            self.send(OperatorCommand::InterruptStep { step });
        }
    }

    /// Writes a request to fix the failing check and the review's findings, for the operator to
    /// send. If the lead can't change the work, the request becomes the task of a new run.
    pub fn request_fix(&mut self) {
        let Some(run_screen) = &mut self.page.run_screen else { return };
        let Some(request) = run_screen.fix_request.clone() else { return };
        let run = run_screen.session.run();
        let Some(lead) = run.lead().filter(|lead| run.can_change_work(lead)).map(|lead| lead.id)
        else {
            return self.prompt_for_next_run(DEFAULT_TEAM.to_owned(), &request);
        };
        run_screen.follow_thread(lead);
        let composer = &mut run_screen.message_box.composer;
        let draft = composer.text();
        if !draft.contains(&request) {
            composer.set_text(format!("{draft}\n\n{request}").trim_start());
        }
        self.write_message_to(lead);
    }

    fn pick_message_to_edit(&mut self) {
        let Some(run) = self.run() else { return };
        let mut items = Vec::new();
        for recipient in run.live_steps() {
            let step = recipient.id;
            let about = format!("to {}, step {step}", recipient.name());
            if recipient.job == step && recipient.spec.role == StepRole::FollowUp {
                items.push(Item::new(recipient.title(), &about, move |app| app.edit_message(step)));
            }
            if recipient.history.spans.is_empty() {
                continue;
            }
            for (index, message) in run.messages_to(recipient).enumerate() {
                let text = message.clone();
                items.push(Item::new(message.headline(), &about, move |app| {
                    app.edit_queued_message(step, index, &text)
                }));
            }
        }
        items.reverse();
        self.dialogs.open(Picker::new("Edit a message", items));
    }

    /// Lets the operator edit a message that reached `step` while it worked, and send it again.
    fn edit_queued_message(&mut self, step: StepId, index: usize, message: &StoredText) {
        let Some(session) = self.session() else { return };
        let run = session.run();
        let send = move |app: &mut Self, text| {
            let text = app.project.catalog.expand_command(text);
            let Some(run_screen) = &mut app.page.run_screen else { return };
            run_screen.message_box.leave();
            run_screen.follow_thread(step);
            app.send(OperatorCommand::EditMessage { step, index, text });
        };
        let title = format!("Edit your message to {}, step {step}", run[step].name());
        let note = format!(
            "Sending it again redoes the whole step, without your later messages to it.\n{}",
            consequences(run, step)
        );
        let prompt =
            Prompt::multiline(title, "send again", send).note(note).text(&session.show(message));
        self.dialogs.open(prompt);
    }

    /// Lets the operator edit the message that the follow-up `step` answers, and send it again.
    pub(super) fn edit_message(&mut self, step: StepId) {
        let Some(follow_up) = self.run().map(|run| run[step].clone()) else { return };
        let Some(message) = self.prompt_of(&follow_up) else { return };
        let Some(run) = self.run() else { return };
        let send = move |app: &mut Self, text| {
            let prompt = app.project.catalog.expand_command(text);
            let Some(run_screen) = &mut app.page.run_screen else { return };
            run_screen.message_box.leave();
            run_screen.follow_thread(step);
            let follow_up = &run_screen.session.run()[step];
            let command = if follow_up.is_pending() && follow_up.history.spans.is_empty() {
                OperatorCommand::EditPrompt { step, prompt }
            } else {
                OperatorCommand::Rewind { step, prompt: Some(prompt), to: Reroute::default() }
            };
            app.send(command);
        };
        let title = format!("Edit your message to {}, step {step}", follow_up.name());
        let note = format!(
            "Sending it again drops the answer with its changes.\n{}",
            consequences(run, step)
        );
        self.dialogs.open(Prompt::multiline(title, "send again", send).note(note).text(&message));
    }
}

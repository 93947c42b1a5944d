//! The operator's side of a conversation: messages to agents, and interruptions.

use super::preconditions::non_blank;
use crate::engine::patterns::{JobAction, PlannedJob};
use crate::engine::{
    AskKind, AttemptFailure, Choice, CommandError, Effect, Engine, Event, RoundPhase, StepId,
    StepOperation, StepRole,
};
use crate::turn::{Content, Image};

impl Engine {
    pub(super) fn message(
        &mut self,
        id: StepId,
        Content { text, images }: Content,
    ) -> Result<(), CommandError> {
        let text = non_blank(text)?;
        self.run.check_operation(id, StepOperation::Message)?;
        let recipient = self.run.recipient(&self.run[id]);
        let id = recipient.id;
        if recipient.result().is_some() {
            let follow_up = self.follow_up(id, text);
            self.attach_images(Some(follow_up), images);
            return Ok(());
        }
        // An agent that waits for the operator's words takes the message as those words.
        let mut asks = recipient.asks.iter().filter_map(|ask| self.run.ask(*ask));
        let awaited = asks.find_map(|ask| Some((ask.id, ask.kind.choice_for_message()?)));
        self.attach_images(Some(id), images);
        match awaited {
            Some((ask, choice)) => self.answer(ask, choice, Some(text))?,
            None => self.queue_message(id, text),
        }
        Ok(())
    }

    fn queue_message(&mut self, id: StepId, text: String) {
        let step = &self.run[id];
        // Pictures go out only with a prompt, so from the first of them on, the step's messages
        // wait for its next attempt.
        let mut new_images = self.run.images.iter().skip(step.history.image_count);
        let has_new_image = new_images.any(|image| image.step == Some(id));
        if step.is_running() && !step.interrupting && !has_new_image {
            self.push_effect(Effect::SendMessage { step: id, text: text.clone() });
        }
        let text = self.store_text(text);
        self.emit(Event::MessageSent { step: id, text });
    }

    pub(in crate::engine) fn attach_images(&mut self, step: Option<StepId>, images: Vec<Image>) {
        for Image { media_type, base64 } in images {
            let base64 = self.store_text(base64);
            self.emit(Event::ImageAttached { step, media_type, base64 });
        }
    }

    /// Plans a job in which the agent of the ended step `earlier` answers a message. It starts from
    /// the run's current files, and from that step's conversation.
    fn follow_up(&mut self, earlier: StepId, text: String) -> StepId {
        let step = &self.run[earlier];
        let stage = step.spec.stage;
        let action = JobAction::Agent { agent: step.name().to_owned(), prompt: Some(text) };
        let job =
            PlannedJob { resumes: Some(earlier), ..PlannedJob::new(action, StepRole::FollowUp) };
        let id = StepId::from_index(self.run.steps.len());
        if self.run.is_completed() {
            self.begin_round(RoundPhase::FollowUp, None, stage, vec![job]);
        } else {
            self.add_follow_up(job, earlier);
        }
        self.close_breaker(id);
        self.emit(Event::StepReleased { step: id });
        self.mark_resumable();
        id
    }

    pub(super) fn interrupt_with(
        &mut self,
        id: StepId,
        content: Content,
    ) -> Result<(), CommandError> {
        self.run.check_operation(id, StepOperation::Message)?;
        let content = Content { text: non_blank(content.text)?, ..content };
        let recipient = self.run.recipient(&self.run[id]);
        if recipient.is_running() {
            self.interrupt_step(recipient.id)?;
        }
        self.message(id, content)
    }

    pub(super) fn interrupt_step(&mut self, step: StepId) -> Result<(), CommandError> {
        self.run.check_operation(step, StepOperation::Interrupt)?;
        self.emit(Event::InterruptRequested { step });
        self.push_effect(Effect::Cancel { step });
        Ok(())
    }

    /// Ends an attempt that the operator has interrupted. The step starts again at once if a
    /// message is waiting for it, and otherwise waits for the operator.
    pub(in crate::engine) fn on_interrupted(&mut self, id: StepId) {
        self.end_attempt(id, AttemptFailure::InterruptedByOperator);
        let step = &self.run[id];
        if step.messages.len() <= step.history.messages_sent {
            self.open_ask(Some(id), AskKind::Paused);
        }
    }
}

impl AskKind {
    /// The choice that a message to the waiting agent stands for, if a message answers this ask.
    fn choice_for_message(&self) -> Option<Choice> {
        match self {
            Self::Question(_) => Some(Choice::Answer),
            Self::Paused => Some(Choice::Guidance),
            Self::Permission(_)
            | Self::Plan
            | Self::Approval
            | Self::Escalation { .. }
            | Self::ConsensusEscalation { .. }
            | Self::SignOff
            | Self::StricterMode(_)
            | Self::Limit { .. }
            | Self::Conflict { .. }
            | Self::Interrupted
            | Self::RewindConflict { .. } => None,
        }
    }
}

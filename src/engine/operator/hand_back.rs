//! Takes in what the operator has done while they had taken over a step.

use crate::engine::{
    AskId, AskKind, Change, Choice, CommandError, ContinuedSession, Engine, Event, Run, Step,
    StepId, StepKind,
};
use crate::text::list;
use crate::turn::Commit;

impl Run {
    /// The files of a step that has begun and isn't running now, as its next attempt would find them.
    pub fn unfinished_work<'a>(&self, step: &'a Step) -> Option<&'a Commit> {
        let work_dir = step.work_dir()?;
        step.is_pending().then(|| step.commit().unwrap_or(&work_dir.commit))
    }

    /// Whether a step holds the operator's edits that end in the commit `after`, or did so before it
    /// was rewound.
    pub fn has_taken_edits(&self, after: &Commit) -> bool {
        self.steps.iter().chain(self.rewinds.superseded_takes()).any(|step| {
            matches!(&step.spec.kind, StepKind::Operator { change } if change.after == *after)
                || step.history.changes.iter().any(|change| change.after == *after)
        })
    }

    fn pause_of(&self, step: StepId) -> Option<AskId> {
        let mut asks = self[step].asks.iter().filter_map(|ask| self.ask(*ask));
        asks.find(|ask| ask.kind == AskKind::Paused).map(|ask| ask.id)
    }
}

impl Engine {
    pub(super) fn hand_back(
        &mut self,
        id: StepId,
        change: Option<Change>,
        session: Option<ContinuedSession>,
    ) -> Result<(), CommandError> {
        // The step may have been rewound or resumed meanwhile, and the edits must still be kept.
        let step = self
            .run
            .step(id)
            .ok_or(CommandError::UnknownStep { step: id, last: self.run.steps.len() })?;
        let can_take_session = !step.is_running() && !step.history.exchanges.is_empty();
        let mut remarks = Vec::new();
        match change {
            Some(change) if self.run.unfinished_work(step) == Some(&change.before) => {
                remarks.push(format!(
                    "I took over, and these files changed meanwhile: {}. Keep those changes.",
                    list(&change.files)
                ));
                self.emit(Event::FilesChanged { step: id, change });
            }
            Some(change) => self.adopt(change)?,
            None => {}
        }
        match session {
            Some(ContinuedSession { conversation, folder }) if can_take_session => {
                remarks.push("Finish your task as we have just discussed.".to_owned());
                let conversation = self.store_text(conversation);
                self.emit(Event::SessionContinued { step: id, conversation, folder });
            }
            Some(_) => self.add_notice(id, "the step went on while you had its session open, so the agent won't remember that session"),
            None => {}
        }
        match self.run.pause_of(id) {
            Some(ask) if remarks.is_empty() => self.answer(ask, Choice::Continue, None),
            Some(ask) => self.answer(ask, Choice::Guidance, Some(remarks.join(" "))),
            None => Ok(()),
        }
    }
}

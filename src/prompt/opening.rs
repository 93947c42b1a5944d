//! The opening of a prompt: the task for a new conversation, or the reason why a step continues
//! another.

use super::PromptContext;
use crate::engine::StepRole;
use crate::engine::{ContinuationKind, Step, StepOrigin};
use crate::markdown::{Sections, quote};
use crate::protocol;
use crate::report::check::outcome_json;
use crate::report::{self, outcome};
use crate::store::Result;
use crate::text::cut_middle;
use crate::turn::Access;

/// How many of the operator's latest messages to other agents a prompt quotes, and how much of each.
const MAX_QUOTED_MESSAGES: usize = 20;
const MAX_QUOTED_BYTES: usize = 4_000;

impl PromptContext<'_> {
    /// Writes the task and its material, which are the same for all of the run's agents.
    pub(super) fn write_task(self, text: &mut Sections) -> Result<()> {
        text.section("Task", &self.journal.text(&self.run.task)?);
        text.section(
            "The earlier run that this one goes on from",
            &self.text(self.run.earlier_run.as_ref())?,
        );
        self.write_review_target(text)
    }

    /// Writes what an agent needs when its conversation begins.
    pub(super) fn write_introduction(self, text: &mut Sections, step: &Step) -> Result<()> {
        let job = &self.run[step.job];
        self.write_task(text)?;
        if !step.spec.role.is_supervisor() {
            text.plain(&self.assignment(job)?);
        }
        self.write_requester_findings(text, job)?;
        text.section("Results of the steps before yours", &self.inputs(job)?);
        let notes = self.notes(step).unwrap_or_default();
        text.section("Your notes from earlier work on this project", &notes);
        Ok(())
    }

    /// Writes what an agent is told when it begins a new job in the conversation of an earlier one.
    pub(super) fn write_resumption(self, text: &mut Sections, job: &Step) -> Result<()> {
        text.plain(&self.assignment(job)?);
        // A repair's assignment holds the check's output, and a follow-up needs only its message.
        if !matches!(job.spec.role, StepRole::Repair | StepRole::FollowUp) {
            text.section("Results of the steps since your last turn", &self.inputs(job)?);
        }
        Ok(())
    }

    /// Quotes the operator's messages to other agents that the step's agent hasn't seen, with the
    /// replies of the follow-ups that have ended.
    pub(super) fn messages_to_others(self, step: &Step) -> Result<String> {
        let run = self.run;
        let excerpt = |text: &str| quote(&cut_middle(text, MAX_QUOTED_BYTES));
        let messages = run.messages_to_others(step);
        let mut text = Sections::default();
        for (recipient, message) in &messages[messages.len().saturating_sub(MAX_QUOTED_MESSAGES)..]
        {
            text.under(
                &format!("To {}:", recipient.label()),
                &excerpt(&self.journal.text(message)?),
            );
            let is_follow_up =
                recipient.spec.role == StepRole::FollowUp && recipient.prompt() == Some(message);
            // An isolated job must not learn what its peers think.
            if is_follow_up && !run.policy(step).is_isolated {
                let reply = protocol::prose(&self.text(run.job_output(recipient.job))?);
                text.under("Its reply:", &excerpt(&reply));
            }
        }
        Ok(text.0)
    }

    /// Returns the agent's own recent notes, without those of takes that a rewind has superseded.
    fn notes(self, step: &Step) -> Option<String> {
        let Self { context, run, .. } = self;
        // A change under review can commit notes in any agent's name.
        if run.review_target.as_ref().is_some_and(|target| target.base.is_some()) {
            return None;
        }
        let superseded = run.rewinds.superseded_takes().map(Step::this_take);
        let superseded: Vec<_> = superseded
            .filter(|take| run[take.step].is_superseded() || run[take.step].take != take.take)
            .collect();
        context.project.layout.recent_notes(step.agent()?, &context.run, &superseded)
    }

    /// Writes what a step is told when it continues another step.
    pub(super) fn write_continuation(self, text: &mut Sections, step: &Step) -> Result<()> {
        let run = self.run;
        let StepOrigin::Continues { of, with } = step.spec.origin else { return Ok(()) };
        let remembers = |recalled: &Step| Some(recalled.id) == step.previous || recalled.id == of;
        if !run.previous_conversation(step).is_some_and(remembers) {
            let said = protocol::prose(&self.text(run[of].history.output.as_ref())?);
            text.section(&format!("What {} said", run[of].name()), &quote(&said));
        }
        match with {
            ContinuationKind::Answer => {}
            ContinuationKind::Supervision => self.write_supervision(text, step)?,
            ContinuationKind::Rework => {
                let findings = step.history.failures.last().map_or("", String::as_str);
                text.section("Mend this, then give your whole result again", &quote(findings));
            }
            ContinuationKind::Retry => {
                let failed = run.supervised_step(&run[of]);
                // The failed step has no recorded exchange, so the agent doesn't remember that
                // step's continuation text.
                if failed.history.exchanges.is_empty() {
                    self.write_continuation(text, failed)?;
                }
                text.section("How your attempts failed", &outcome::failures(failed));
                let gone = if failed.commit().is_some() && !run.workspace.is_in_place() {
                    " The changes of the failed attempts have been set aside."
                } else {
                    ""
                };
                let planner = run[of].name();
                text.plain(&format!("Try once more, by the new plan from {planner}.{gone}"));
            }
            ContinuationKind::OwnWork => text.plain(
                "Your delegates are at work. Do your own part, and end your turn without waiting \
                 for them: you get `hub_results` in a later turn.",
            ),
            ContinuationKind::Results => {
                let reports =
                    report::for_agent(self.context, run, &run[of].history.delegates, self.journal)?;
                let mut results = report::hub_results(&reports);
                if let Some(check) = run.check_for(step) {
                    results["hub_results"]["check"] = outcome_json(run, check, self.journal)?;
                }
                text.plain(&format!("```json\n{results:#}\n```"));
                let act =
                    if run.access(step) == Access::Write { "Do or delegate" } else { "Delegate" };
                text.plain(&format!(
                    "Your delegates have ended, and the work of those that completed is in your \
                     workspace. {act} what is still missing, or else finish and sum up, naming \
                     whatever failed."
                ));
            }
        }
        let heading = if with == ContinuationKind::Answer {
            "The answer to your question"
        } else {
            "Instructions"
        };
        text.section(heading, &self.text(step.prompt())?);
        Ok(())
    }
}

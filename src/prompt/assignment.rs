//! What an agent is told of its part in a pattern.

use super::PromptContext;
use crate::engine::patterns::StagePrompt;
use crate::engine::{StageEntryReason, StageRun, Step, StepRole};
use crate::markdown::{Sections, or_unfilled, quote};
use crate::report::outcome::failures;
use crate::store::Result;

impl PromptContext<'_> {
    /// What a job was asked to do, beyond the task.
    pub(crate) fn assignment(self, job: &Step) -> Result<String> {
        let run = self.run;
        let mut text = Sections::default();
        let prompt = self.text(job.prompt())?;
        if job.spec.role == StepRole::Repair {
            return self.failing_check(job);
        }
        if job.spec.role == StepRole::FollowUp {
            return self.follow_up(job, &prompt);
        }
        if job.is_delegate() {
            let asker = job.requester().map_or("The operator", |requester| run[requester].name());
            text.section(
                "Your part",
                &format!("{asker} asks you for this part of the task, and no more:\n\n{prompt}"),
            );
            if !run.delegates(job).is_empty() {
                text.plain("Do it yourself, and delegate only what you lack the tools or the expertise for.");
            }
            return Ok(text.0);
        }
        let stage_prompt = run.policy(job).stage_prompt;
        if let Some(stage_run) = run.stage_run_of(job.id) {
            text.section(
                "Your part",
                &stage_run.stage.pattern.instructions(stage_run, job, &self.context.blackboard()),
            );
            if let Some(template) = stage_run.stage.prompt.as_ref()
                && stage_prompt != StagePrompt::Withheld
            {
                let filled = self.template_variables(template, stage_run, job)?.fill(template);
                text.section("Instructions for this stage", &or_unfilled(filled, template));
            }
            self.write_reentry_reason(&mut text, stage_run)?;
        }
        text.section(
            if stage_prompt == StagePrompt::WithItem { "Your item" } else { "Instructions" },
            &prompt,
        );
        Ok(text.0)
    }

    fn follow_up(self, job: &Step, message: &str) -> Result<String> {
        let run = self.run;
        let mut text = Sections::default();
        // An agent that has never replied has no conversation in which it was given its part.
        if let Some(earlier) = job.spec.resumes
            && run.previous_conversation(job).is_none()
        {
            text.section(
                "What you were asked before",
                &quote(&self.assignment(&run[run[earlier].job])?),
            );
        }
        text.section("A message from the operator", message);
        text.plain(
            "Do what this message asks. If it only asks a question, answer it and change nothing. \
             Don't repeat your earlier result in your reply.",
        );
        Ok(text.0)
    }

    /// Writes why the stage has begun again, if it has.
    fn write_reentry_reason(self, text: &mut Sections, stage_run: StageRun) -> Result<()> {
        if let Some(StageEntryReason::SentBack { .. }) = stage_run.entry() {
            let why = match stage_run.previous().and_then(StageRun::inconclusive) {
                Some(why) => format!("It hasn't passed, because {why}. See the results below."),
                None => "The last of the results below says why.".to_owned(),
            };
            text.section(
                "The work was sent back",
                &format!("{why} The work so far is in your workspace: mend what falls to you, and leave the rest as it is."),
            );
        }
        if stage_run.entry() == Some(&StageEntryReason::Revised) {
            text.section("The work has changed", "The operator asked for more after this stage had seen the work. Judge all of it as it is now.");
        }
        let earlier = stage_run.and_earlier().take_while(|_| stage_run.stage.approve);
        let own = earlier.filter(|earlier| earlier.index == stage_run.index);
        let refusals = own.filter_map(|earlier| match earlier.entry()? {
            StageEntryReason::Refused(reason) => Some(self.journal.text(reason)),
            _ => None,
        });
        let mut refusals = refusals.collect::<Result<Vec<_>>>()?;
        let last = matches!(stage_run.entry(), Some(StageEntryReason::Refused(_)))
            .then(|| refusals.remove(0));
        refusals.reverse();
        text.section("What the operator said of earlier results", &refusals.join("\n\n"));
        text.section(
            "The operator didn't approve the last result, and says",
            &last.unwrap_or_default(),
        );
        Ok(())
    }

    /// Writes what a reflection or escalation agent is told about the job that it supervises.
    pub(crate) fn write_supervision(self, text: &mut Sections, step: &Step) -> Result<()> {
        let run = self.run;
        let worker = self.run.supervised_step(step);
        let name = worker.name();
        text.section(&format!("What {name} was asked"), &quote(&self.assignment(&run[step.job])?));
        if step.spec.role == StepRole::Reflect {
            let files = run.job_files(step.job).into_iter().collect::<Vec<_>>().join("\n");
            text.section("The files that it changed", &quote(&files));
            text.section("Your part", &format!("Check the work of {name} against the task and what it was asked. HIGH findings go back to it, and the others go on as notes."));
        } else {
            text.section("How its attempts failed", &failures(worker));
            text.section("Your part", &format!("{name} keeps failing at this, and gets one more attempt. Work out why from the failures, and reply with a new plan for it to follow. Change no file, and make no request."));
        }
        Ok(())
    }
}

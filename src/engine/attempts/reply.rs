//! Parses a reply, and checks it against what its step may request and must return.

use crate::engine::StepRole;
use crate::engine::{
    AttemptFailure, ContinuationKind, Engine, Step, StepId, StepOrigin, StepResult,
};
use crate::permissions::granted;
use crate::protocol::{self, Fingerprint, Intent, ParseContext, ParsedReply, StructuredOutput};

/// How often one job may make the same request to no effect.
const MAX_REPEATED_REQUESTS: usize = 3;

impl Engine {
    /// Parses and validates the step's reply. The error is the message that the agent is sent.
    pub(in crate::engine) fn parse_reply(
        &self,
        id: StepId,
        text: &str,
        cut_short: bool,
    ) -> Result<ParsedReply, String> {
        let step = &self.run[id];
        let leads = std::iter::once(step).chain(self.run.lineage(step));
        let mut leads: Vec<_> = leads.filter_map(Step::agent).collect();
        leads.dedup();
        let leads: Vec<_> = leads.into_iter().map(str::to_owned).collect();
        let delegates = self.run.delegates(step);
        // An answer by the operator, or a reply that clarifies an ambiguous one, is taken
        // literally.
        let is_confirmed = !step.is_running()
            || matches!(step.history.last_failure, Some(AttemptFailure::AmbiguousReply { .. }));
        let tools = self.run.agent_of(step).map(|agent| granted(&agent.tools)).unwrap_or_default();
        let context = ParseContext {
            delegates,
            leads: &leads,
            tools: &tools,
            completed_request: self.completed_request(step),
            is_confirmed,
            cut_short,
        };
        let mut parsed = protocol::read(text, &context).map_err(|error| error.to_string())?;

        if parsed.ambiguity.is_some() {
            return Ok(parsed);
        }
        let was_answered = matches!(
            step.spec.origin,
            StepOrigin::Continues { with: ContinuationKind::Answer, .. }
        );
        if matches!(parsed.intent, Intent::Ask(_)) && was_answered && self.run.is_headless() {
            return Err(
                "Nobody is there to answer questions. State your assumption and go on.".into()
            );
        }
        if let Intent::Delegate(request) = &parsed.intent {
            self.check_progress(step, &request.fingerprint)?;
        }
        // A step that works while its delegates run doesn't give its job's result.
        if parsed.intent == Intent::Done && step.next.is_none() {
            let mut output =
                self.run.output_schema(step).map(|schema| schema.read(text)).transpose();
            if let Some(stage) = self.run.stage(step)
                && step.spec.role != StepRole::FollowUp
            {
                let structured = output.as_mut().ok().and_then(Option::as_mut);
                stage.pattern.check_reply(&self.run, step, structured)?;
            }
            parsed.structured_output = output?;
        }
        if let (Some(StructuredOutput::Review(review)), Some(work_dir)) =
            (&mut parsed.structured_output, step.work_dir())
        {
            review.make_paths_relative_to(&work_dir.folder);
        }
        Ok(parsed)
    }

    /// Refuses a request that the job has made too often since any of its work changed a file.
    fn check_progress(&self, step: &Step, request: &Fingerprint) -> Result<(), String> {
        let is_idle = |earlier: &&Step| {
            let mut delegates = earlier.history.delegates.iter();
            earlier.files().is_empty() && delegates.all(|job| self.run.job_files(*job).is_empty())
        };
        let earlier = self.run.lineage(step).take_while(|earlier| earlier.job == step.job);
        let plans = earlier.take_while(is_idle).filter_map(|earlier| earlier.history.plan.as_ref());
        if plans.filter(|plan| plan.fingerprint == *request).count() >= MAX_REPEATED_REQUESTS {
            return Err(format!(
                "You have made this very request {MAX_REPEATED_REQUESTS} times, and no file has changed since. \
                 Ask for something else, or finish and say what failed."
            ));
        }
        Ok(())
    }

    /// The delegation request that this step follows up on, which its reply may merely be quoting.
    /// `None` if a delegate didn't complete, since that is a clear reason to repeat the request.
    fn completed_request<'a>(&'a self, mut step: &'a Step) -> Option<&'a Fingerprint> {
        while let StepOrigin::Continues { of, with: ContinuationKind::Answer } = step.spec.origin {
            step = &self.run[of];
        }
        let StepOrigin::Continues { of, with } = step.spec.origin else { return None };
        let requester = &self.run[of].history;
        let succeeded = |job: &StepId| self.run.job_result(*job) == Some(&StepResult::Completed);
        let settled =
            with == ContinuationKind::OwnWork || requester.delegates.iter().all(succeeded);
        if settled { Some(&requester.plan.as_ref()?.fingerprint) } else { None }
    }
}

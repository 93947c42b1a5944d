//! The results of earlier steps that a job is given: in its prompt, and as a template's values.

use super::PromptContext;
use crate::engine::patterns::ReplyUse;
use crate::engine::{StageRun, Step, StepId};
use crate::markdown::{Sections, quote};
use crate::report::sources::with_sources;
use crate::report::{self, outcome};
use crate::store::Result;
use crate::template::PromptVariables;

impl PromptContext<'_> {
    /// The results that a job starts from.
    pub(super) fn inputs(self, job: &Step) -> Result<String> {
        let run = self.run;
        let mut jobs = job.spec.after.clone();
        let mut stage_runs = Vec::new();
        if let Some(stage_run) = run.stage_run_of(job.id)
            && job.is_of_stage()
        {
            let earlier = &stage_run.rounds[..stage_run.rounds.len() - 1];
            if self.progress(job)?.is_some() {
                jobs.clear();
            } else {
                jobs.extend(earlier.iter().flat_map(|round| &round.jobs));
            }
            stage_runs.extend(stage_run.inputs().into_iter().filter(|input| may_see(job, *input)));
        }
        jobs.extend(stage_runs.iter().flat_map(|stage_run| stage_run.outputs()));
        jobs.retain(|job| run.policy(&run[*job]).reply != ReplyUse::Private);
        // The check of a change under review has a section of its own.
        jobs.retain(|job| run.review_check().is_none_or(|check| check.id != *job));
        // An agent that resumes its conversation has seen the results up to its own.
        if let Some(earlier) = run.previous_conversation(job) {
            jobs.retain(|job| *job > earlier.job);
            stage_runs.retain(|stage_run| stage_run.jobs().any(|job| job > earlier.job));
        }
        if run.reviews_changes(job) {
            self.adapt_inputs_for_review(&mut jobs, job);
        }
        self.reports(&jobs, &stage_runs)
    }

    /// Returns the pattern's own description of the stage's earlier rounds, if the pattern writes
    /// one.
    pub(super) fn progress(self, job: &Step) -> Result<Option<String>> {
        let Some(stage_run) = self.run.stage_run_of(job.id).filter(|_| job.is_of_stage()) else {
            return Ok(None);
        };
        with_sources(self.run, self.journal, |sources| {
            stage_run.stage.pattern.describe_earlier_rounds(stage_run, job, sources)
        })
    }

    /// Returns the variables for a stage's prompt template. It computes only those that the
    /// template may use, so that a step doesn't have to read the whole run.
    pub(crate) fn template_variables(
        self,
        template: &str,
        stage_run: StageRun,
        job: &Step,
    ) -> Result<PromptVariables> {
        let result = |stage_run: Option<StageRun>| match stage_run
            .filter(|stage_run| may_see(job, *stage_run))
        {
            Some(stage_run) => self.reports(&stage_run.outputs(), &[stage_run]),
            None => Ok(String::new()),
        };
        let stages = self.run.team.stages.iter().take_while(|_| template.contains("stages"));
        let stages = stages.zip(0..).filter_map(|(stage, index)| {
            let id = stage.id.as_ref().filter(|id| may_name(template, id))?;
            let latest = stage_run.and_earlier().skip(1).find(|stage_run| stage_run.index == index);
            Some(result(latest).map(|result| (id.clone(), result)))
        });
        let stage_runs = stage_run.and_earlier().take_while(|_| template.contains("round"));
        Ok(PromptVariables {
            task: self.journal.text(&self.run.task)?,
            previous: result(stage_run.previous().filter(|_| template.contains("previous")))?,
            stages: stages.collect::<Result<_>>()?,
            item: self.text(job.prompt())?,
            round: stage_runs.filter(|earlier| earlier.index == stage_run.index).count(),
        })
    }

    /// Returns the reports of `jobs`, followed by the outcomes of `stage_runs`.
    fn reports(self, jobs: &[StepId], stage_runs: &[StageRun]) -> Result<String> {
        let mut text = Sections::default();
        for report in report::of_dependencies(self.context, self.run, jobs, self.journal)? {
            text.plain(&report.quoted().to_markdown());
        }
        for stage_run in stage_runs {
            let outcome = outcome::of_stage_run(*stage_run, self.journal)?;
            text.under("## How that stage came out", &quote(&outcome));
        }
        Ok(text.0)
    }
}

/// Whether the job may be given this stage's result. An isolated job isn't given that of a stage
/// with a gate, because it holds its peers' votes.
fn may_see(job: &Step, result: StageRun) -> bool {
    !(result.stage.pattern.has_gate() && result.run.policy(job).is_isolated)
}

/// Whether the template may refer to the stage `id`. Any use of `stages` other than `stages.OTHER`
/// may, such as a loop over it.
fn may_name(template: &str, id: &str) -> bool {
    template.match_indices("stages").any(|(at, word)| {
        let key = template[at + word.len()..].strip_prefix('.');
        key.is_none_or(|key| key.trim_start().starts_with(id))
    })
}

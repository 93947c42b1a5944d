//! The results of earlier steps that a job is given: in its prompt, and as a template's values.

use super::{PromptContext, Sections, quote};
use crate::config::PromptVariables;
use crate::engine::{StageRun, Step, StepId, StepRole};
use crate::hub::{outcome, results};
use crate::store::Result;

impl PromptContext<'_> {
    /// The results that a job starts from.
    pub(super) fn inputs(self, job: &Step) -> Result<String> {
        let (run, mut jobs, mut passes) = (self.run, job.spec.after.clone(), Vec::new());
        if let Some(pass) = run.stage_run_of(job.id).filter(|_| job.is_of_stage()) {
            let earlier = &pass.rounds[..pass.rounds.len() - 1];
            match pass.stage.pattern.panel() {
                // A loop has its own words for its rounds, which keep the validators apart.
                Some(_) => jobs.clear(),
                None => jobs.extend(earlier.iter().flat_map(|round| &round.jobs)),
            }
            passes.extend(pass.inputs().into_iter().filter(|input| may_see(job, *input)));
        }
        jobs.extend(passes.iter().flat_map(|pass| pass.outputs()));
        jobs.retain(|job| !matches!(run[*job].spec.role, StepRole::Member(_)));
        self.reports(&jobs, &passes)
    }

    /// Only those that the template may use, so that a step doesn't read all the run before it.
    pub(in crate::hub) fn values(
        self,
        template: &str,
        pass: StageRun,
        job: &Step,
    ) -> Result<PromptVariables> {
        let result = |pass: Option<StageRun>| match pass.filter(|pass| may_see(job, *pass)) {
            Some(pass) => self.reports(&pass.outputs(), &[pass]),
            None => Ok(String::new()),
        };
        let stages = self.run.team.stages.iter().take_while(|_| template.contains("stages"));
        let stages = stages.zip(0..).filter_map(|(stage, index)| {
            let id = stage.id.as_ref().filter(|id| may_name(template, id))?;
            let latest = pass.and_earlier().skip(1).find(|pass| pass.index == index);
            Some(result(latest).map(|result| (id.clone(), result)))
        });
        let passes = pass.and_earlier().take_while(|_| template.contains("round"));
        Ok(PromptVariables {
            task: self.journal.text(&self.run.task)?,
            previous: result(pass.previous().filter(|_| template.contains("previous")))?,
            stages: stages.collect::<Result<_>>()?,
            item: self.text(job.prompt())?,
            round: passes.filter(|earlier| earlier.index == pass.index).count(),
        })
    }

    /// What the jobs have handed on, and then how the passes came out.
    fn reports(self, jobs: &[StepId], passes: &[StageRun]) -> Result<String> {
        let mut text = Sections::default();
        for report in results::handed_on(self, jobs)? {
            text.plain(&report.quoted().to_markdown());
        }
        for pass in passes {
            let outcome = outcome::of_pass(*pass, self.journal)?;
            text.under("## How that stage came out", &quote(&outcome));
        }
        Ok(text.0)
    }
}

/// The result of a loop holds its validators' votes.
fn may_see(job: &Step, result: StageRun) -> bool {
    !(matches!(job.spec.role, StepRole::Score(_)) && result.stage.pattern.panel().is_some())
}

/// Any use of `stages` but `stages.OTHER`, such as a loop over it, may reach this stage.
fn may_name(template: &str, id: &str) -> bool {
    template.match_indices("stages").any(|(at, word)| {
        let key = template[at + word.len()..].strip_prefix('.');
        key.is_none_or(|key| key.trim_start().starts_with(id))
    })
}

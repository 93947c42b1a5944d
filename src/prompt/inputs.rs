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
        let (run, mut jobs, mut passes) = (self.run, job.spec.after.clone(), Vec::new());
        if let Some(pass) = run.stage_run_of(job.id).filter(|_| job.is_of_stage()) {
            let earlier = &pass.rounds[..pass.rounds.len() - 1];
            if self.progress(job)?.is_some() {
                jobs.clear();
            } else {
                jobs.extend(earlier.iter().flat_map(|round| &round.jobs));
            }
            passes.extend(pass.inputs().into_iter().filter(|input| may_see(job, *input)));
        }
        jobs.extend(passes.iter().flat_map(|pass| pass.outputs()));
        jobs.retain(|job| run.policy(&run[*job]).reply != ReplyUse::Private);
        self.reports(&jobs, &passes)
    }

    /// What the stage's pattern tells the job of its earlier rounds, if it words that itself.
    pub(super) fn progress(self, job: &Step) -> Result<Option<String>> {
        let Some(pass) = self.run.stage_run_of(job.id).filter(|_| job.is_of_stage()) else {
            return Ok(None);
        };
        with_sources(self.run, self.journal, |sources| {
            pass.stage.pattern.progress(pass, job, sources)
        })
    }

    /// Only those that the template may use, so that a step doesn't read all the run before it.
    pub(crate) fn template_variables(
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
        for report in report::of_dependencies(self.crew, self.run, jobs, self.journal)? {
            text.plain(&report.quoted().to_markdown());
        }
        for pass in passes {
            let outcome = outcome::of_stage_run(*pass, self.journal)?;
            text.under("## How that stage came out", &quote(&outcome));
        }
        Ok(text.0)
    }
}

/// An isolated job isn't given the result of a stage with a gate, which holds its peers' votes.
fn may_see(job: &Step, result: StageRun) -> bool {
    !(result.stage.pattern.has_gate() && result.run.policy(job).is_isolated)
}

/// Any use of `stages` but `stages.OTHER`, such as a loop over it, may reach this stage.
fn may_name(template: &str, id: &str) -> bool {
    template.match_indices("stages").any(|(at, word)| {
        let key = template[at + word.len()..].strip_prefix('.');
        key.is_none_or(|key| key.trim_start().starts_with(id))
    })
}

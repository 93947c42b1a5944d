//! Describes the results of jobs and runs: for the steps that depend on them, for the agent that
//! requested them, and for the operator.
//!
//! Reports are derived from a run's state and its journal, as Markdown, JSON or SARIF. Protocol
//! objects are removed from an agent's reply, so that one agent's request never reaches another as
//! text. A report that is too long for another agent is truncated, and its whole text is saved in a
//! file.
//!
//! This module never starts a subprocess, feeds the engine or changes the run.

pub(crate) mod check;
pub mod hand_off;
pub(crate) mod outcome;
mod pull_request_review;
mod sarif;
pub(crate) mod sources;

use std::collections::BTreeSet;

use serde_json::{Value, json};

use self::check::outcome_json;
pub use self::pull_request_review::pull_request_review;
pub use self::sarif::sarif;
use crate::engine::patterns::{MAX_RESULT_BYTES, ReplyUse};
use crate::engine::{
    AskKind, Choice, RoundPhase, Run, StageRun, StepId, StepKind, StepResult, StepRole, Take,
};
use crate::markdown::{Sections, bullets, code_span, fenced, quote};
use crate::project::run_context::RunContext;
use crate::protocol::{self, StructuredOutput};
use crate::store::{Journal, Result, agent_folder};
use crate::text::{command_headline, cut_middle, headline};
use crate::turn::PermissionRequest;

/// How much of a question or a command a caveat quotes.
const CAVEAT_CHARS: usize = 200;

/// The most changed files that a report for an agent lists.
const FILES_LISTED: usize = 100;

/// How one job ended.
pub struct JobReport {
    take: Take,
    name: String,
    role: StepRole,
    result: StepResult,
    /// The agent of the job that blocked it.
    blocked_by: Option<String>,
    /// The job's reply without its protocol objects, so that one agent's request never reaches
    /// another as text.
    summary: String,
    files: Vec<String>,
}

/// The run's result, or as much of one as it has.
pub fn of_run(run: &Run, journal: &Journal) -> Result<Option<String>> {
    let Some(round) = run.result_round() else { return Ok(None) };
    // A command that passes has nothing to add to the work before it.
    let is_quiet = |job: &StepId| run[*job].agent().is_none() && run[*job].is_completed();
    let mut stage_runs = run.latest_stage_run().into_iter().flat_map(StageRun::and_earlier);
    let stage_run = stage_runs.find(|stage_run| !stage_run.outputs().iter().all(is_quiet));
    if round.jobs.iter().any(|job| run.job_result(*job).is_none()) {
        return Ok(None);
    }
    let added = run.rounds.iter().flat_map(|round| match round.phase {
        RoundPhase::FollowUp => round.all().collect(),
        RoundPhase::Baseline
        | RoundPhase::Stage(_)
        | RoundPhase::Pasted
        | RoundPhase::Check
        | RoundPhase::Repair
        | RoundPhase::Rebase
        | RoundPhase::Closing => round.added.clone(),
    });
    let outcome = stage_run
        .map(|stage_run| outcome::of_stage_run(stage_run, journal))
        .transpose()?
        .unwrap_or_default();
    let mut jobs = stage_run.map_or_else(|| round.jobs.clone(), StageRun::outputs);
    jobs.retain(|job| outcome.is_empty() || run.policy(&run[*job]).reply == ReplyUse::Shared);
    jobs.extend(added.filter(|job| run[*job].agent().is_some()));
    // An agent that was sent a failing check has given its whole result again.
    for repair in run.repairs().filter(|job| run.job_result(*job) == Some(&StepResult::Completed)) {
        let resumed = run[repair].spec.resumes.map(|step| run[step].job);
        match jobs.iter_mut().find(|job| Some(**job) == resumed) {
            Some(job) => *job = repair,
            None if stage_run.is_some_and(|stage_run| stage_run.jobs().all(|job| job < repair)) => {
                jobs.push(repair)
            }
            None => {}
        }
    }
    let mut reports = of_jobs(run, &jobs, journal).collect::<Result<Vec<_>>>()?;
    let caveats = caveats(run);
    if round.phase == RoundPhase::Pasted {
        let mut results = hub_results(&reports);
        if let Some(check) = run.check_of_result().filter(|check| check.has_run()) {
            results["hub_results"]["check"] = outcome_json(run, check, journal)?;
        }
        if !caveats.is_empty() {
            results["hub_results"]["caveats"] = json!(caveats);
        }
        return Ok(Some(format!("{results:#}")));
    }
    for report in &mut reports {
        if let Some(schema) = run.output_schema(&run[run[report.take.step].job]) {
            report.summary = schema.strip(&report.summary);
        }
    }
    let replies = match reports.as_slice() {
        [only] if only.result == StepResult::Completed => only.summary.clone(),
        _ => reports.iter().map(JobReport::to_markdown).collect::<Vec<_>>().join("\n\n"),
    };
    let heading = stage_run
        .and_then(|stage_run| stage_run.stage.pattern.replies_heading())
        .unwrap_or_default();
    let mut text = Sections::default();
    for part in [&outcome, heading, &replies, &outcome::of_run(run, journal)?] {
        text.plain(part);
    }
    if !caveats.is_empty() {
        text.plain(&format!("Nobody was there to ask, so:\n{}", bullets(caveats)));
    }
    Ok(Some(text.0))
}

/// Puts the run's verdict above `result`, if the verdict has a blocker or any details.
pub fn with_verdict(run: &Run, result: &str) -> String {
    let mut text = Sections::default();
    let details = run.verdict_details();
    if let Some(verdict) =
        run.verdict().filter(|verdict| verdict.blocker().is_some() || !details.is_empty())
    {
        text.plain(&format!("**Verdict:** {verdict}"));
        text.plain(&bullets(details));
    }
    text.plain(result);
    text.0
}

/// What the hub decided by itself in the operator's absence, and the operator should know.
fn caveats(run: &Run) -> Vec<String> {
    let unattended = run.asks.all().iter().filter_map(|ask| {
        let answer = ask.answer.as_ref().filter(|answer| answer.unattended)?;
        let step = run.step(ask.step?).filter(|step| !step.is_superseded())?;
        match (&ask.kind, answer.choice) {
            (AskKind::Permission(wanted), _) => {
                Some(format!("{} (step {}) {}", step.name(), step.id, denial(wanted)))
            }
            (AskKind::Question(question), Choice::Assume) => {
                let text = headline(&question.text, CAVEAT_CHARS);
                Some(format!("{} (step {}) made an assumption about: {text}", step.name(), step.id))
            }
            _ => None,
        }
    });
    let mut caveats: Vec<_> = unattended.collect();
    let mut seen = BTreeSet::new();
    caveats.retain(|caveat| seen.insert(caveat.clone()));
    caveats
}

/// Describes a denied permission, as the part of a caveat that follows the step's name.
fn denial(wanted: &PermissionRequest) -> String {
    let subject = command_headline(&wanted.subject, CAVEAT_CHARS);
    match &*wanted.tool {
        // An ask rule overrides every setting. It is the only case in which the request suggests no
        // rule.
        PermissionRequest::NETWORK if wanted.rules.is_empty() => {
            format!("wanted to reach {subject}, and was denied: {}", wanted.reason)
        }
        PermissionRequest::NETWORK => format!(
            "wanted to reach {subject}, and was denied. To allow it, add it to `sandbox.hosts` in the config"
        ),
        PermissionRequest::LOGINS => {
            format!("wanted to run the set-up with your registry logins, and was denied: {subject}")
        }
        tool if tool.starts_with("mcp__") => {
            format!("was denied {tool}. To allow it, pass `--allow {tool}`")
        }
        tool => format!("was denied {tool}: {subject}"),
    }
}

/// Returns the reports of the jobs that have ended. They are read lazily, so that only one has to
/// be in memory in full.
pub(crate) fn of_jobs(
    run: &Run,
    jobs: &[StepId],
    journal: &Journal,
) -> impl Iterator<Item = Result<JobReport>> {
    let ended = jobs.iter().filter_map(move |job| Some((*job, run.job_result(*job)?)));
    ended.map(move |(job, result)| {
        Ok(JobReport {
            take: run.last_of(job).this_take(),
            name: run[job].name().to_owned(),
            role: run[job].spec.role,
            result: result.clone(),
            blocked_by: match result {
                StepResult::Blocked { by } => Some(run[*by].name().to_owned()),
                StepResult::Completed
                | StepResult::Failed { .. }
                | StepResult::Skipped
                | StepResult::Cancelled
                | StepResult::Superseded => None,
            },
            summary: summary(run, job, journal)?,
            files: run.job_files(job).into_iter().map(str::to_owned).collect(),
        })
    })
}

/// What a job that has ended has to say: its reply without protocol objects, or its command's output.
pub fn summary(run: &Run, job: StepId, journal: &Journal) -> Result<String> {
    let last = run.last_of(job);
    let mut summary = match (&last.spec.kind, &last.history.output) {
        // The output of work that was set aside is never shown, whatever the kind of step.
        _ if run.is_set_aside(job) => "Its work was never accepted, and is set aside.".to_owned(),
        (StepKind::Check { command }, _) if last.is_completed() => {
            format!("{} passes.", code_span(command))
        }
        (StepKind::Check { command }, Some(output)) => match fenced("", &journal.text(output)?) {
            block if block.is_empty() => format!("{} printed nothing.", code_span(command)),
            block => format!("{} printed:\n\n{block}", code_span(command)),
        },
        _ => match run.job_output(job) {
            Some(output) => protocol::prose(&journal.text(output)?),
            None => String::new(),
        },
    };
    if let (StepRole::Reflect, Some(StructuredOutput::Review(review))) =
        (last.spec.role, &last.history.structured_output)
        && !review.findings.is_empty()
    {
        summary += &format!("\n\nNotes from {}:\n{}", last.name(), bullets(&review.findings));
    }
    Ok(summary)
}

/// Returns the jobs' reports, truncated to the size that another agent is given.
pub(crate) fn for_agent(
    context: &RunContext,
    run: &Run,
    jobs: &[StepId],
    journal: &Journal,
) -> Result<Vec<JobReport>> {
    of_jobs(run, jobs, journal).map(|report| Ok(report?.truncated(context))).collect()
}

/// Returns the reports for a step that depends on the jobs `after`. For a skipped job, it also
/// includes that job's own dependencies.
pub(crate) fn of_dependencies(
    context: &RunContext,
    run: &Run,
    after: &[StepId],
    journal: &Journal,
) -> Result<Vec<JobReport>> {
    let mut jobs = BTreeSet::new();
    let mut todo = after.to_vec();
    while let Some(job) = todo.pop() {
        if jobs.insert(job) && run[job].result() == Some(&StepResult::Skipped) {
            todo.extend(&run[job].spec.after);
        }
    }
    let jobs: Vec<_> =
        jobs.into_iter().filter(|job| run[*job].spec.kind != StepKind::Merge).collect();
    for_agent(context, run, &jobs, journal)
}

/// Returns the `hub_results` object that tells a requester how its delegates ended.
pub(crate) fn hub_results(reports: &[JobReport]) -> Value {
    let mut completed = vec![];
    let mut failed = vec![];
    let mut blocked = vec![];
    let mut skipped = vec![];
    for JobReport { name: agent, result, blocked_by, summary, files, .. } in reports {
        match result {
            StepResult::Completed => {
                completed
                    .push(json!({"agent": agent, "summary": summary, "files_modified": files}));
            }
            StepResult::Failed { error } => failed.push(json!({"agent": agent, "error": error})),
            StepResult::Cancelled => {
                failed.push(json!({"agent": agent, "error": "cancelled by the operator"}))
            }
            StepResult::Blocked { .. } => {
                blocked.push(json!({"agent": agent, "blocked_by": blocked_by}))
            }
            StepResult::Skipped | StepResult::Superseded => skipped.push(json!({"agent": agent})),
        }
    }
    let mut results =
        json!({"completed_agents": completed, "failed_agents": failed, "blocked_agents": blocked});
    if !skipped.is_empty() {
        results["skipped_by_operator"] = json!(skipped);
    }
    json!({"hub_results": results})
}

impl JobReport {
    fn truncated(mut self, context: &RunContext) -> Self {
        if self.files.len() > FILES_LISTED {
            let more = self.files.split_off(FILES_LISTED).len();
            self.files.push(format!("… and {more} more"));
        }
        if self.summary.len() > MAX_RESULT_BYTES {
            let name = format!("{}-{}.md", self.take, agent_folder(&self.name));
            let full_text_note = match context.project.layout.write_result_file(
                &context.run,
                &name,
                &self.summary,
            ) {
                Ok(path) => format!("The whole text is in {}", path.display()),
                Err(cause) => format!("The whole text couldn't be saved: {cause}"),
            };
            let kept = cut_middle(&self.summary, MAX_RESULT_BYTES);
            self.summary =
                format!("{kept}\n\n[Cut to {MAX_RESULT_BYTES} bytes. {full_text_note} ]");
        }
        self
    }

    pub(crate) fn quoted(self) -> Self {
        Self { summary: quote(&self.summary), ..self }
    }

    pub(crate) fn to_markdown(&self) -> String {
        let how = match &self.result {
            StepResult::Completed => String::new(),
            StepResult::Failed { error } => format!("It failed: {error}"),
            StepResult::Blocked { by } => {
                format!("It never ran, because step {by} didn't succeed.")
            }
            StepResult::Cancelled => "The operator cancelled it.".to_owned(),
            StepResult::Skipped | StepResult::Superseded => "The operator skipped it.".to_owned(),
        };
        let files = if self.files.is_empty() {
            String::new()
        } else {
            format!("Files changed: {}", self.files.join(", "))
        };
        let part = match self.role.title() {
            title if title == StepRole::Work.title() => String::new(),
            title => format!(", to {title}"),
        };
        let heading = format!("## {} (step {}){part}", self.name, self.take.step);
        let mut text = Sections(heading);
        for part in [&how, &self.summary, &files] {
            text.plain(part);
        }
        text.0
    }
}

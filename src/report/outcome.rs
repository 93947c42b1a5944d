//! The parts of a result that the hub writes itself, such as the count of a vote, a verdict, or a
//! list of missing results.

use super::sources::with_sources;
use crate::engine::{RequiredOutput, Run, Stage, StageRun, Step, StepId, StepResult};
use crate::markdown::{Sections, bullets, quote};
use crate::protocol::{Finding, Review};
use crate::store::{Journal, Result};
use crate::text::headline;

/// How much of a failed job's error the outcome quotes.
const ERROR_CHARS: usize = 200;

/// Describes the outcome of a stage run in Markdown. It is empty if the agents' own results need no
/// addition.
pub(crate) fn of_stage_run(stage_run: StageRun, journal: &Journal) -> Result<String> {
    let report = with_sources(stage_run.run, journal, |sources| {
        stage_run.stage.pattern.report(stage_run, sources)
    })?;
    // If the judge found no fault, the agent that gets the work back must still learn why.
    Ok(match stage_run.overruling() {
        Some(why) if report.is_empty() => {
            format!(
                "**A count overrules the judge:** {why}.\n\n{}",
                bullets(high_findings(stage_run.run))
            )
        }
        _ => report,
    })
}

/// The findings of the last stage that reviewed, the gravest first. `None` if no review was given.
pub fn findings(run: &Run) -> Option<Vec<&Finding>> {
    let stage_run = run.last_review()?;
    let reviews: Vec<_> =
        stage_run.outputs().into_iter().filter_map(|job| run.review(job)).collect();
    let mut findings: Vec<_> = reviews.iter().flat_map(|review| &review.findings).collect();
    // The reviewers' findings have overruled the judge, so the author needs to see them.
    if stage_run.overruling().is_some() {
        findings.extend(high_findings(run));
    }
    findings
        .sort_by_key(|finding| (std::cmp::Reverse(finding.severity), &finding.file, finding.line));
    findings.dedup();
    Some(findings)
}

/// Every reviewer's HIGH findings.
fn high_findings(run: &Run) -> impl Iterator<Item = &Finding> {
    let reviews = run.current_stage_runs().into_iter().filter(|stage_run| stage_run.is_review());
    reviews.flat_map(StageRun::jobs).filter_map(|job| run.review(job)).flat_map(Review::high)
}

/// Returns the reviewers' HIGH findings for whose file and line the last review has no finding.
fn overruled<'a>(run: &'a Run, standing: &[&Finding]) -> Vec<&'a Finding> {
    let is_kept = |high: &Finding| {
        standing.iter().any(|kept| (&kept.file, kept.line) == (&high.file, high.line))
    };
    let mut overruled: Vec<_> = high_findings(run).filter(|high| !is_kept(high)).collect();
    overruled.dedup();
    overruled
}

/// Returns the sections that follow the last stage's replies in a run's result.
pub(crate) fn of_run(run: &Run, journal: &Journal) -> Result<String> {
    let mut text = Sections::default();
    let stage_runs = run.current_stage_runs();
    let mut section = |heading: &str, body: &str| text.under(&format!("## {heading}"), body);
    let last = run.latest_stage_run().map(|stage_run| stage_run.index);
    for stage_run in stage_runs.iter().copied().filter(|stage_run| Some(stage_run.index) != last) {
        if let Some(heading) = stage_run.stage.pattern.report_heading() {
            section(heading, &of_stage_run(stage_run, journal)?);
        }
    }
    if let Some(findings) = findings(run) {
        section("Findings", &if findings.is_empty() { "None.".into() } else { bullets(&findings) });
        section("Raised, and not upheld", &bullets(overruled(run, &findings)));
    }
    let gaps: Vec<_> = stage_runs.iter().flat_map(|stage_run| gaps(*stage_run)).collect();
    section("Missing", &gaps.join("\n"));
    section("Verdict", &verdict(run, &stage_runs));
    Ok(text.0)
}

/// Describes the verdict. It is empty until a stage that gives a verdict has begun.
fn verdict(run: &Run, stage_runs: &[StageRun]) -> String {
    let judges = |stage: &Stage| stage.required_output == Some(RequiredOutput::Verdict);
    let last = run.latest_stage_run().map(|stage_run| stage_run.index);
    // A stage beyond the latest has judged work that was sent back since.
    let is_given = |stage_run: &&StageRun| {
        last.is_some_and(|last| stage_run.index <= last)
            && stage_run.outputs().into_iter().all(|job| run.review(job).is_some())
    };
    let begun = || stage_runs.iter().filter(|stage_run| judges(stage_run.stage));
    let verdicts_required = run.team.stages.iter().filter(|stage| judges(stage)).count();
    match run.objection() {
        Some(objection) => format!("Fail: {objection}"),
        None if begun().next().is_none() => String::new(),
        None if begun().filter(is_given).count() == verdicts_required => "Pass.".to_owned(),
        None => "None was given on the work as it stands.".to_owned(),
    }
}

/// The branches, reviewers, mediators and delegates that gave no result, and the files that no member wrote.
fn gaps(stage_run: StageRun) -> Vec<String> {
    let run = stage_run.run;
    let is_absence_reported =
        |job: &StepId| stage_run.is_review() || run.policy(&run[*job]).is_absence_reported;
    let jobs = stage_run
        .jobs_without_result()
        .filter(is_absence_reported)
        .chain(stage_run.missing_delegates());
    let gap = |job: StepId| {
        let why = match run.job_result(job)? {
            StepResult::Failed { error } => format!("failed: {}", headline(error, ERROR_CHARS)),
            StepResult::Completed
            | StepResult::Blocked { .. }
            | StepResult::Skipped
            | StepResult::Cancelled
            | StepResult::Superseded => format!("was {}", run.last_of(job).status()),
        };
        let item = run[job]
            .prompt()
            .map(|prompt| format!(", for \"{}\",", prompt.headline()))
            .unwrap_or_default();
        Some(format!("- {}{item} {why}", run[job].label()))
    };
    let unwritten =
        stage_run.stage.pattern.gaps(stage_run).into_iter().map(|gap| format!("- {gap}"));
    jobs.filter_map(gap).chain(unwritten).collect()
}

/// The cause of each of the step's failed attempts, as a quotation.
pub(crate) fn failures(step: &Step) -> String {
    let numbered =
        (1..).zip(&step.history.failures).map(|(n, cause)| format!("Attempt {n}: {cause}"));
    quote(&numbered.collect::<Vec<_>>().join("\n\n"))
}

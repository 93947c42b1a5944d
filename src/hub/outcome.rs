//! What the hub itself has to say of a stage: the count of a vote, a verdict, what is missing.

use std::collections::BTreeSet;

use super::consensus::report;
use super::prompt::{Sections, bullets};
use crate::engine::{Pattern, RequiredOutput, Run, Stage, StageRun, StepId, StepResult, StepRole};
use crate::protocol::{Finding, Review};
use crate::store::{Journal, Result};
use crate::text::{count, headline};

/// Markdown, which is empty where the agents' own results say it all.
pub(super) fn of_pass(pass: StageRun, journal: &Journal) -> Result<String> {
    Ok(match &pass.stage.pattern {
        Pattern::Vote { .. } | Pattern::Debate { .. } => vote(pass),
        Pattern::ConsensusLoop(_) => report::of_pass(pass),
        // The result is the file that is written last.
        Pattern::Blackboard { members, .. } => {
            let files = members.iter().flat_map(|member| &member.writes);
            let page = files.rev().find_map(|file| pass.run.blackboard.get(file));
            let page = page.map(|page| journal.text(&page.text)).transpose()?.unwrap_or_default();
            let reviews = pass.outputs().into_iter().filter_map(|job| pass.run.review(job));
            let high = bullets(reviews.flat_map(Review::high));
            let verdict = pass.objection().map(|why| format!("\n\n**Fail:** {why}\n\n{high}"));
            page + &verdict.unwrap_or_default()
        }
        // Whoever gets the work back must learn why, if the judge found no fault.
        _ => pass.overruling().map_or_else(String::new, |why| {
            format!("**A count overrules the judge:** {why}.\n\n{}", bullets(raised(pass.run)))
        }),
    })
}

pub(super) fn ballot(pass: StageRun) -> String {
    let Some(ballot) = pass.ballot() else { return String::new() };
    let options = (1..).zip(options(pass)).map(|(number, option)| format!("\n{number}. {option}"));
    format!("{}\n{}", ballot.question, options.collect::<String>()).trim().to_owned()
}

fn options(pass: StageRun) -> Vec<String> {
    let worded = pass.ballot().into_iter().flat_map(|ballot| &ballot.options);
    let label = |(index, option): (usize, &String)| match pass.effect_of(index) {
        Some(effect) => {
            let not = if index == 0 { "" } else { "not " };
            format!("{effect} (the work is {not}accepted): {option}")
        }
        None => option.clone(),
    };
    worded.enumerate().map(label).collect()
}

fn vote(pass: StageRun) -> String {
    let Some(poll) = pass.polls().next_back() else { return String::new() };
    let (run, tally, options) = (pass.run, pass.tally(poll), options(pass));
    let forced = poll.jobs.iter().any(|job| run[*job].spec.role == StepRole::Rule { forced: true });
    let rounds = count(pass.polls().count() - usize::from(forced), "round");
    let mut text = Sections::default();
    text.plain(&ballot(pass));
    text.plain(&match tally.winner() {
        Some(won) if forced => {
            format!("**Forced after a tie in {rounds}:** {}", options[won])
        }
        Some(won) if tally.seats == 1 => format!("**Decided after {rounds}:** {}", options[won]),
        Some(won) => format!(
            "**Decided, by {} of {} after {rounds}:** {}",
            tally.votes[won], tally.seats, options[won]
        ),
        None => format!("**No consensus** after {rounds}."),
    });
    let lines = poll.jobs.iter().map(|job| {
        let Some(vote) = run.vote(*job) else {
            return format!("- {} cast no vote", who(run, *job));
        };
        let stance = if tally.winner().is_some_and(|won| vote.option != Some(won)) {
            "dissents, for"
        } else {
            "is for"
        };
        let option =
            vote.option.map_or("a tie".to_owned(), |option| format!("option {}", option + 1));
        let doubt =
            vote.uncertainty.map(|level| format!(", with {level} uncertainty")).unwrap_or_default();
        format!("- {} {stance} {option}{doubt}: {}", who(run, *job), vote.reason.replace('\n', " "))
    });
    text.plain(&lines.collect::<Vec<_>>().join("\n"));
    text.0
}

/// The findings of the last stage that reviewed, the gravest first. `None` if no review was given.
pub fn findings(run: &Run) -> Option<Vec<&Finding>> {
    let pass = run.last_review()?;
    let reviews: Vec<_> = pass.outputs().into_iter().filter_map(|job| run.review(job)).collect();
    let mut findings: Vec<_> = reviews.iter().flat_map(|review| &review.findings).collect();
    // A count has overruled the judge, so the author needs the findings that it rests on.
    if pass.overruling().is_some() {
        findings.extend(raised(run));
    }
    findings
        .sort_by_key(|finding| (std::cmp::Reverse(finding.severity), &finding.file, finding.line));
    findings.dedup();
    Some(findings)
}

/// Every reviewer's HIGH findings.
fn raised(run: &Run) -> impl Iterator<Item = &Finding> {
    let reviews = run.current_stage_runs().into_iter().filter(|pass| pass.is_review());
    reviews.flat_map(StageRun::jobs).filter_map(|job| run.review(job)).flat_map(Review::high)
}

/// Reviewers' HIGH findings at whose place the last review finds nothing.
fn overruled<'a>(run: &'a Run, standing: &[&Finding]) -> Vec<&'a Finding> {
    let is_kept = |high: &Finding| {
        standing.iter().any(|kept| (&kept.file, kept.line) == (&high.file, high.line))
    };
    let mut overruled: Vec<_> = raised(run).filter(|high| !is_kept(high)).collect();
    overruled.dedup();
    overruled
}

/// What follows the last stage's own words in a run's result.
pub(super) fn of_run(run: &Run) -> String {
    let (mut text, passes) = (Sections::default(), run.current_stage_runs());
    let mut section = |heading: &str, body: &str| text.under(&format!("## {heading}"), body);
    let last = run.latest_stage_run().map(|pass| pass.index);
    let earlier = || passes.iter().copied().filter(|pass| Some(pass.index) != last);
    earlier().for_each(|pass| section("Vote", &vote(pass)));
    earlier().for_each(|pass| section("Consensus", &report::of_pass(pass)));
    if let Some(findings) = findings(run) {
        section("Findings", &if findings.is_empty() { "None.".into() } else { bullets(&findings) });
        section("Raised, and not upheld", &bullets(overruled(run, &findings)));
    }
    let gaps: Vec<_> = passes.iter().flat_map(|pass| gaps(*pass)).collect();
    section("Missing", &gaps.join("\n"));
    section("Verdict", &verdict(run, &passes));
    text.0
}

/// Empty until a stage that gives one has begun.
fn verdict(run: &Run, passes: &[StageRun]) -> String {
    let judges = |stage: &Stage| stage.required_output == Some(RequiredOutput::Verdict);
    let last = run.latest_stage_run().map(|pass| pass.index);
    // A stage beyond the latest has judged work that was sent back since.
    let is_given = |pass: &&StageRun| {
        Some(pass.index) <= last && pass.outputs().into_iter().all(|job| run.review(job).is_some())
    };
    let begun = || passes.iter().filter(|pass| judges(pass.stage));
    let owed = run.team.stages.iter().filter(|stage| judges(stage)).count();
    match run.objection() {
        Some(objection) => format!("Fail: {objection}"),
        None if begun().next().is_none() => String::new(),
        None if begun().filter(is_given).count() == owed => "Pass.".to_owned(),
        None => "None was given on the work as it stands.".to_owned(),
    }
}

/// The branches, reviewers, mediators and delegates that gave no result, and the files that no member wrote.
fn gaps(pass: StageRun) -> Vec<String> {
    let run = pass.run;
    let has_branches = matches!(pass.stage.pattern, Pattern::FanOut { .. } | Pattern::Each { .. });
    let is_missed =
        |job: &StepId| has_branches || pass.is_review() || run[*job].spec.role == StepRole::Mediate;
    let jobs = pass.missing().filter(is_missed).chain(pass.missing_delegates());
    let gap = |job: StepId| {
        let why = match run.job_result(job)? {
            StepResult::Failed { error } => format!("failed: {}", headline(error, 200)),
            _ => format!("was {}", run.last_of(job).status()),
        };
        let item = run[job]
            .prompt()
            .map(|prompt| format!(", for \"{}\",", prompt.headline()))
            .unwrap_or_default();
        Some(format!("- {}{item} {why}", who(run, job)))
    };
    let files = pass.stage.pattern.members().iter().flat_map(|member| &member.writes);
    let unwritten: BTreeSet<_> = files.filter(|file| !run.blackboard.contains_key(*file)).collect();
    let unwritten = unwritten.into_iter().map(|file| format!("- {file} is missing or blank"));
    jobs.filter_map(gap).chain(unwritten).collect()
}

fn who(run: &Run, job: StepId) -> String {
    format!("{} (step {job})", run[job].name())
}

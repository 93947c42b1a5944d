//! What an agent is told of its part in a pattern.

use super::consensus::words;
use super::order::Crew;
use super::prompt::{Sections, quote};
use super::{outcome, results};
use crate::catalog::{Pattern, Values};
use crate::engine::{Duty, Entry, Pass, Run, Step, StepId};
use crate::store::{Journal, Result};

/// What a job was asked to do, beyond the task.
pub(super) fn assignment(
    crew: &Crew,
    run: &Run,
    job: &Step,
    journal: &Journal,
) -> Result<Sections> {
    let mut text = Sections::default();
    let prompt = job.prompt().map(|prompt| journal.text(prompt)).transpose()?.unwrap_or_default();
    if job.is_delegate() {
        let asker = job.requester().map_or("The operator", |requester| run[requester].name());
        text.section(
            "Your part",
            &format!("{asker} asks you for this part of the task, and no more:\n\n{prompt}"),
        );
        return Ok(text);
    }
    if let Some(pass) = run.pass_of(job.id) {
        text.section("Your part", &part(crew, pass, job.spec.duty));
        if let Some(template) = pass.stage.prompt.as_ref().filter(|_| job.spec.duty != Duty::Join) {
            let filled = values(crew, pass, job, &prompt, journal)?.fill(template);
            let unfilled =
                |cause| format!("{template}\n\n[The hub couldn't fill this in: {cause}]");
            text.section("Instructions for this stage", &filled.unwrap_or_else(unfilled));
        }
        if let Some(Entry::SentBack { .. }) = pass.entry() {
            text.section(
                "The work was sent back",
                "The last of the results below says why. The work so far is in your workspace: \
                 mend what falls to you, and leave the rest as it is.",
            );
        }
        let earlier = pass.and_earlier().take_while(|_| pass.stage.approve);
        let own = earlier.filter(|earlier| earlier.index == pass.index);
        let refusals = own.filter_map(|earlier| match earlier.entry()? {
            Entry::Refused(reason) => Some(journal.text(reason)),
            _ => None,
        });
        let mut refusals = refusals.collect::<Result<Vec<_>>>()?;
        let last = matches!(pass.entry(), Some(Entry::Refused(_))).then(|| refusals.remove(0));
        refusals.reverse();
        text.section("What the operator said of earlier results", &refusals.join("\n\n"));
        text.section(
            "The operator didn't approve the last result, and says",
            &last.unwrap_or_default(),
        );
    }
    text.section(if job.spec.duty == Duty::Item { "Your item" } else { "Instructions" }, &prompt);
    Ok(text)
}

/// The results that a job starts from.
pub(super) fn inputs(crew: &Crew, run: &Run, job: &Step, journal: &Journal) -> Result<String> {
    let (mut jobs, mut outcomes) = (job.spec.after.clone(), Vec::new());
    if let Some(pass) = run.pass_of(job.id).filter(|_| job.is_of_stage()) {
        match pass.stage.pattern.panel() {
            // A loop has its own words for its rounds, which keep the validators apart.
            Some(_) => jobs.clear(),
            None => {
                jobs.extend(pass.rounds[..pass.rounds.len() - 1].iter().flat_map(|it| &it.jobs))
            }
        }
        for input in pass.inputs().into_iter().filter(|input| may_see(job, *input)) {
            jobs.extend(input.outputs());
            outcomes.push(outcome::of_pass(input, journal)?);
        }
    }
    jobs.retain(|job| !matches!(run[*job].spec.duty, Duty::Member(_)));
    reports(crew, run, &jobs, outcomes, journal)
}

/// The result of a loop holds its validators' votes.
fn may_see(job: &Step, result: Pass) -> bool {
    !(matches!(job.spec.duty, Duty::Score(_)) && result.stage.pattern.panel().is_some())
}

fn reports(
    crew: &Crew,
    run: &Run,
    jobs: &[StepId],
    outcomes: Vec<String>,
    journal: &Journal,
) -> Result<String> {
    let reports = results::handed_on(crew, run, jobs, journal)?;
    let mut text = Sections::default();
    reports.into_iter().for_each(|report| text.plain(&report.quoted().to_markdown()));
    for outcome in outcomes.iter().filter(|outcome| !outcome.is_empty()) {
        text.plain(&format!("## How that stage came out\n\n{}", quote(outcome)));
    }
    Ok(text.0)
}

fn values(crew: &Crew, pass: Pass, job: &Step, item: &str, journal: &Journal) -> Result<Values> {
    let run = pass.run;
    let result = |pass: Option<Pass>| match pass.filter(|pass| may_see(job, *pass)) {
        Some(pass) => {
            reports(crew, run, &pass.outputs(), vec![outcome::of_pass(pass, journal)?], journal)
        }
        None => Ok(String::new()),
    };
    let stages = run.team.stages.iter().zip(0..).filter_map(|(stage, index)| {
        let id = stage.id.clone()?;
        Some(
            result(pass.and_earlier().skip(1).find(|pass| pass.index == index))
                .map(|result| (id, result)),
        )
    });
    Ok(Values {
        task: journal.text(&run.task)?,
        previous: result(pass.previous())?,
        stages: stages.collect::<Result<_>>()?,
        item: item.to_owned(),
        round: pass.and_earlier().filter(|earlier| earlier.index == pass.index).count(),
    })
}

fn part(crew: &Crew, pass: Pass, duty: Duty) -> String {
    let ballot = outcome::ballot(pass);
    let round = |ahead| {
        format!(
            "This is round {} of at most {}.",
            pass.polls().count() + ahead,
            pass.stage.max_rounds
        )
    };
    match duty {
        Duty::Work if pass.stage.pattern.panel().is_none() => String::new(),
        Duty::Reflect | Duty::Replan => String::new(),
        Duty::Work | Duty::Rate | Duty::Weigh | Duty::Gate | Duty::Score(_) | Duty::Decide => {
            words::part(duty).into()
        }
        Duty::Item => "Do the task for your item alone. Other steps have the other items.".into(),
        Duty::Join => "Join the results below into one. Name every step that gave no result, and what is therefore not covered.".into(),
        Duty::Route => {
            let optional = matches!(pass.stage.pattern, Pattern::ExpertPool { optional: true, .. });
            let none = if optional { " If none is needed, say why, and make no request." } else { "" };
            format!("Split the work, and give each part to the expert that suits it, in a delegation request. Leave out those that aren't needed.{none}")
        }
        Duty::Mediate if pass.weighs_work() => {
            let when = match pass.stage.on_fail {
                Some(_) => "The voters decide whether the work below passes, or is sent back.",
                None => "If the results below differ on whether the work can be accepted, the voters decide that.",
            };
            format!("{when} Frame the options fairly, in this order: first the case for passing the work as it is, then the case for failing it. You have no vote.")
        }
        Duty::Mediate => "Find where the results below conflict, and frame the options fairly for a vote. You have no vote.".into(),
        Duty::Vote => {
            let binds = match pass.weighs_work() {
                true => " Your vote counts as the Pass or Fail before its option, however that is worded.",
                false => "",
            };
            format!("Vote on this by your own judgment. {} Change your mind for an argument, never for a count.{binds}\n\n{ballot}", round(0))
        }
        Duty::Frame if pass.weighs_work() => "The debate decides whether the work below passes, or is sent back. Frame two positions, in this order: first the case for passing it as it is, then the case for failing it. Don't judge yet.".into(),
        Duty::Frame => "Frame the task as a choice between two positions, each put as its best advocate would put it. Don't judge yet.".into(),
        Duty::Argue(side) => format!(
            "Make the strongest honest case for option {}, and answer what has been said against it. {}\n\n{ballot}",
            side + 1,
            round(1)
        ),
        Duty::Challenge => format!("Challenge both cases, with equal rigour.\n\n{ballot}"),
        Duty::Examine(side) => format!(
            "You stand for option {}. Answer the challenges to your case, then cross-examine the other.\n\n{ballot}",
            side + 1
        ),
        Duty::Rule { forced: false } => format!("Weigh the debate so far. {}\n\n{ballot}", round(0)),
        Duty::Rule { forced: true } => format!("The last round was a tie, so you decide.\n\n{ballot}"),
        Duty::Member(index) => member(crew, pass, index),
    }
}

fn member(crew: &Crew, pass: Pass, index: usize) -> String {
    let Pattern::Blackboard { members, headings } = &pass.stage.pattern else {
        return String::new();
    };
    let (board, news) = (crew.blackboard(), pass.news_for(index));
    let mut lines = vec!["You work through files on the blackboard, and no other member sees your reply. Write only the files that are yours.\n".to_owned()];
    for file in members.get(index).iter().flat_map(|member| &member.reads) {
        let state = if news.contains(&file.as_str()) { ", which has changed" } else { "" };
        lines.push(format!("- Read {}{state}", board.join(file).display()));
    }
    for file in members.get(index).iter().flat_map(|member| &member.writes) {
        let required =
            headings.get(file).map(|all| format!(", with the headings: {}", all.join(", ")));
        lines.push(format!(
            "- Write {}{}",
            board.join(file).display(),
            required.unwrap_or_default()
        ));
    }
    lines.join("\n")
}

/// What a reflector or a senior is told about the job that it steps into.
pub(super) fn aid(
    text: &mut Sections,
    crew: &Crew,
    run: &Run,
    step: &Step,
    journal: &Journal,
) -> Result<()> {
    let worker = run.worker(step);
    let name = worker.name();
    let asked = assignment(crew, run, &run[step.job], journal)?;
    text.section(&format!("What {name} was asked"), &quote(&asked.0));
    if step.spec.duty == Duty::Reflect {
        let files = Vec::from_iter(run.job_files(step.job)).join("\n");
        text.section("The files that it changed", &quote(&files));
        text.section("Your part", &format!("Check the work of {name} against the task and what it was asked. HIGH findings go back to it, and the others go on as notes."));
    } else {
        text.section("How its attempts failed", &failures(worker));
        text.section("Your part", &format!("{name} keeps failing at this, and gets one more attempt. Work out why from the failures, and reply with a new plan for it to follow. Make no request."));
    }
    Ok(())
}

pub(super) fn failures(step: &Step) -> String {
    let numbered =
        (1..).zip(&step.progress.failures).map(|(n, cause)| format!("Attempt {n}: {cause}"));
    quote(&numbered.collect::<Vec<_>>().join("\n\n"))
}

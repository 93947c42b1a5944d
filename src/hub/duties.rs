//! What an agent is told of its part in a pattern.

use super::consensus::words;
use super::crew::RunContext;
use super::outcome;
use super::prompt::{PromptContext, Sections, or_unfilled, quote};
use crate::engine::{Pattern, StageEntryReason, StageRun, Step, StepRole};
use crate::store::Result;

/// How the options of a vote on the work are written.
const LABELS: &str = "The first begins with `Pass:`, and is the case for accepting the work as it \
is. The second begins with `Fail:`, and is the case against. The hub counts by these labels, so \
make each option a statement that can be read without the question, never a yes or a no.";

impl PromptContext<'_> {
    /// What a job was asked to do, beyond the task.
    pub(super) fn assignment(self, job: &Step) -> Result<String> {
        let (run, mut text, prompt) = (self.run, Sections::default(), self.text(job.prompt())?);
        if job.spec.role == StepRole::Repair {
            return self.failing_check(job);
        }
        if job.is_delegate() {
            let asker = job.requester().map_or("The operator", |requester| run[requester].name());
            text.section(
                "Your part",
                &format!("{asker} asks you for this part of the task, and no more:\n\n{prompt}"),
            );
            return Ok(text.0);
        }
        let duty = job.spec.role;
        if let Some(pass) = run.stage_run_of(job.id) {
            text.section("Your part", &part(self.crew, pass, duty));
            if let Some(template) = pass.stage.prompt.as_ref().filter(|_| duty != StepRole::Join) {
                let filled = self.values(template, pass, job)?.fill(template);
                text.section("Instructions for this stage", &or_unfilled(filled, template));
            }
            self.why_again(&mut text, pass)?;
        }
        text.section(if duty == StepRole::Item { "Your item" } else { "Instructions" }, &prompt);
        Ok(text.0)
    }

    /// Why the stage has begun again, if it has.
    fn why_again(self, text: &mut Sections, pass: StageRun) -> Result<()> {
        if let Some(StageEntryReason::SentBack { .. }) = pass.entry() {
            let why = match pass.previous().and_then(StageRun::inconclusive) {
                Some(why) => format!("It hasn't passed, because {why}. See the results below."),
                None => "The last of the results below says why.".to_owned(),
            };
            text.section(
                "The work was sent back",
                &format!("{why} The work so far is in your workspace: mend what falls to you, and leave the rest as it is."),
            );
        }
        let earlier = pass.and_earlier().take_while(|_| pass.stage.approve);
        let own = earlier.filter(|earlier| earlier.index == pass.index);
        let refusals = own.filter_map(|earlier| match earlier.entry()? {
            StageEntryReason::Refused(reason) => Some(self.journal.text(reason)),
            _ => None,
        });
        let mut refusals = refusals.collect::<Result<Vec<_>>>()?;
        let last =
            matches!(pass.entry(), Some(StageEntryReason::Refused(_))).then(|| refusals.remove(0));
        refusals.reverse();
        text.section("What the operator said of earlier results", &refusals.join("\n\n"));
        text.section(
            "The operator didn't approve the last result, and says",
            &last.unwrap_or_default(),
        );
        Ok(())
    }

    /// What a reflector or a senior is told about the job that it steps into.
    pub(super) fn aid(self, text: &mut Sections, step: &Step) -> Result<()> {
        let (run, worker) = (self.run, self.run.worker(step));
        let name = worker.name();
        text.section(&format!("What {name} was asked"), &quote(&self.assignment(&run[step.job])?));
        if step.spec.role == StepRole::Reflect {
            let files = Vec::from_iter(run.job_files(step.job)).join("\n");
            text.section("The files that it changed", &quote(&files));
            text.section("Your part", &format!("Check the work of {name} against the task and what it was asked. HIGH findings go back to it, and the others go on as notes."));
        } else {
            text.section("How its attempts failed", &failures(worker));
            text.section("Your part", &format!("{name} keeps failing at this, and gets one more attempt. Work out why from the failures, and reply with a new plan for it to follow. Make no request."));
        }
        Ok(())
    }
}

fn part(crew: &RunContext, pass: StageRun, duty: StepRole) -> String {
    let ballot = outcome::ballot(pass);
    let round = |ahead| {
        format!(
            "This is round {} of at most {}.",
            pass.polls().count() + ahead,
            pass.stage.max_rounds
        )
    };
    match duty {
        StepRole::Work if pass.stage.pattern.panel().is_none() => String::new(),
        StepRole::Reflect | StepRole::Replan | StepRole::Repair => String::new(),
        StepRole::Work | StepRole::Rate | StepRole::Weigh | StepRole::Gate | StepRole::Score(_) | StepRole::Decide => {
            words::part(duty).into()
        }
        StepRole::Item => "Do the task for your item alone. Other steps have the other items.".into(),
        StepRole::Join => "Join the results below into one. Name every step that gave no result, and what is therefore not covered.".into(),
        StepRole::Route => {
            let optional = matches!(pass.stage.pattern, Pattern::ExpertPool { optional: true, .. });
            let none = if optional { " If none is needed, say why, and make no request." } else { "" };
            format!("Split the work, and give each part to the expert that suits it, in a delegation request. Leave out those that aren't needed.{none}")
        }
        StepRole::Mediate if pass.weighs_work() => {
            let when = match pass.stage.on_fail {
                Some(_) => "The voters decide whether the work below passes, or is sent back.",
                None => "If the results below differ on whether the work can be accepted, the voters decide that.",
            };
            format!("{when} Frame two options fairly. {LABELS} You have no vote.")
        }
        StepRole::Mediate => "Find where the results below conflict, and frame the options fairly for a vote. You have no vote.".into(),
        StepRole::Vote => {
            let binds = match pass.weighs_work() {
                true => " Your vote counts as the Pass or Fail before its option, however that is worded.",
                false => "",
            };
            format!("Vote on this by your own judgment. {} Change your mind for an argument, never for a count.{binds}\n\n{ballot}", round(0))
        }
        StepRole::Frame if pass.weighs_work() => format!("The debate decides whether the work below passes, or is sent back. Frame two options. {LABELS} Don't judge yet."),
        StepRole::Frame => "Frame the task as a choice between two positions, each put as its best advocate would put it. Don't judge yet.".into(),
        StepRole::Argue(side) => format!(
            "Make the strongest honest case for option {}, and answer what has been said against it. {}\n\n{ballot}",
            side + 1,
            round(1)
        ),
        StepRole::Challenge => format!("Challenge both cases, with equal rigour.\n\n{ballot}"),
        StepRole::Examine(side) => format!(
            "You stand for option {}. Answer the challenges to your case, then cross-examine the other.\n\n{ballot}",
            side + 1
        ),
        StepRole::Rule { forced: false } => format!("Weigh the debate so far. {}\n\n{ballot}", round(0)),
        StepRole::Rule { forced: true } => format!("The last round was a tie, so you decide.\n\n{ballot}"),
        StepRole::Member(index) => member(crew, pass, index),
    }
}

fn member(crew: &RunContext, pass: StageRun, index: usize) -> String {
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

pub(super) fn failures(step: &Step) -> String {
    let numbered =
        (1..).zip(&step.history.failures).map(|(n, cause)| format!("Attempt {n}: {cause}"));
    quote(&numbered.collect::<Vec<_>>().join("\n\n"))
}

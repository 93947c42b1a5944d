//! `show`: one run, with its steps, its open asks and its result.

use serde_json::{Value, json};

use super::{Error, Global, Result, print, print_json, print_table};
use crate::engine::patterns::race::{Contestant, Standings};
use crate::engine::{Ask, AskKind, Run, Step, StepId, StepResult, StopReason, StoredText};
use crate::hub::ask_json;
use crate::report;
use crate::store::{Journal, RunId};
use crate::text::{command_headline, count, headline};
use crate::tui::view::clean;
use crate::turn::{PermissionRequest, Usage};

/// How much is shown of what a failed command printed.
const OUTPUT_LINES: usize = 40;

#[derive(clap::Args)]
pub struct Args {
    /// The run's id, or the start of it [default: the latest]
    run: Option<String>,
    /// Print the run as JSON
    #[arg(long)]
    json: bool,
    /// Print its findings as SARIF 2.1.0
    #[arg(long, conflicts_with = "json")]
    sarif: bool,
}

pub(super) fn run(global: &Global, args: Args) -> Result {
    let journal = global.journal()?;
    let id = journal.find(args.run.as_deref())?;
    let run = journal.view(&id)?;
    if args.sarif {
        let none = || {
            Error::usage(format!("run {id} has no review"))
                .hint("try `harness-tui run --team review-team`")
        };
        return print_json(&crate::report::sarif(&run).ok_or_else(none)?);
    }
    if args.json {
        return print_json(&run_json(&id, &run, &journal)?);
    }
    print_run(&id, &run, &journal)
}

/// Prints the run's steps, remarks and result.
pub(super) fn print_run(id: &RunId, run: &Run, journal: &Journal) -> Result {
    print(format_args!(
        "run {id} {}: team {}, {}",
        run.status().name(),
        run.team.name,
        describe_usage(&run.usage)
    ))?;
    print(format_args!("{}\n", journal.text(&run.task)?))?;
    print_table(
        ["STEP", "AGENT", "STATUS", "AFTER", "TIME", "COST", "FILES", "FOR"],
        run.steps.iter().map(|step| row(run, step)),
    )?;

    let of_steps = run.live_steps().flat_map(|step| {
        let remarks = step.history.notices.iter().map(String::as_str).chain(error(step));
        remarks.map(move |remark| format!("step {}: {remark}", step.id))
    });
    let remarks =
        run.notices.iter().cloned().chain(of_steps).chain(failure(run)).chain(verdict_lines(run));
    let remarks: Vec<_> = remarks.chain(asks(id, run)).collect();
    if !remarks.is_empty() {
        print(format_args!("\n{}", remarks.join("\n")))?;
    }
    let result = report::of_run(run, journal)?;
    if let Some((step, output)) = failed_command(run) {
        let output = journal.text(output)?;
        // The result of a team that ends in a command quotes it already.
        if !result.as_deref().unwrap_or_default().contains(output.trim_end()) {
            print(format_args!("\nstep {step} printed:\n{}", last_lines(&output)))?;
        }
    }
    result.map_or(Ok(()), |result| print(format_args!("\n{result}")))
}

/// The latest command that the hub ran, with its output, if it failed.
pub fn failed_command(run: &Run) -> Option<(StepId, &StoredText)> {
    let has_run = |step: &&Step| step.spec.kind.is_command() && step.history.output.is_some();
    let ended = |step: &&Step| step.history.spans.last().copied();
    let step =
        run.live_steps().filter(has_run).max_by_key(ended).filter(|step| error(step).is_some())?;
    Some((step.id, step.history.output.as_ref()?))
}

/// The last lines of a command's output, indented and without colours or progress bars.
fn last_lines(output: &str) -> String {
    let output = clean(output.trim_end());
    let mut lines: Vec<_> = output.lines().map(|line| format!("  {line}")).collect();
    if let earlier @ 1.. = lines.len().saturating_sub(OUTPUT_LINES) {
        lines.splice(
            ..earlier,
            [format!("  [{} left out; --json has all]", count(earlier, "line"))],
        );
    }
    lines.join("\n")
}

/// Describes the tokens used and their cost.
pub fn describe_usage(usage: &Usage) -> String {
    let tokens = count(usize::try_from(usage.tokens()).unwrap_or(usize::MAX), "token");
    match usage.cost() {
        Some(_) => format!("{tokens}, {usage}"),
        None => format!("{tokens}, cost unknown"),
    }
}

/// The open asks, each with the command that answers it.
pub fn asks(id: &RunId, run: &Run) -> Vec<String> {
    run.inbox().map(|open| ask(id, run, open)).collect()
}

fn ask(id: &RunId, run: &Run, ask: &Ask) -> String {
    let detail = match (&ask.kind, ask.step.map(|step| &run[step].history)) {
        (AskKind::Escalation { .. }, Some(history)) => {
            history.failures.last().map(|last| headline(last, 300))
        }
        (AskKind::Interrupted, Some(history)) => {
            history.commands.last().map(|last| command_headline(last, 300))
        }
        (AskKind::Permission(PermissionRequest { reason, diff: Some(diff), .. }), _) => {
            Some(format!("{reason}\n{}", diff.trim_end()))
        }
        (AskKind::Question(question), _) if !question.options.is_empty() => {
            Some(question.options.join(" / "))
        }
        (AskKind::Conflict { edit_in: Some(folder), .. }, _) => {
            Some(format!("edit in {}", folder.display()))
        }
        (AskKind::Conflict { edit_in: None, .. }, _) => {
            let [ours, theirs] = run.conflict_sides(ask);
            Some(format!("`ours` is {ours}, and `theirs` is {theirs}"))
        }
        _ => None,
    };
    let detail = detail.map(|detail| format!(": {detail}")).unwrap_or_default();
    let choices: Vec<_> = ask.kind.choices().iter().map(ToString::to_string).collect();
    format!(
        "{}{detail}\n  harness-tui answer {id}.{} {}",
        run.describe(ask),
        ask.id,
        choices.join("|")
    )
}

fn row(run: &Run, step: &Step) -> [String; 8] {
    let after: Vec<_> = run.depends_on(step).iter().map(ToString::to_string).collect();
    let began = !step.history.spans.is_empty();
    let once_begun = |text: String| if began { text } else { String::new() };
    [
        step.id.to_string(),
        format!("{}{}", "  ".repeat(step.spec.depth), step.name()),
        step.status().name().to_owned(),
        headline(&after.join(","), 16),
        once_begun(format!("{:.1} s", step.elapsed(run.updated).as_secs_f64())),
        once_begun(step.history.usage.to_string()),
        once_begun(step.files().len().to_string()),
        headline(&step.title(), 60),
    ]
}

pub fn error(step: &Step) -> Option<&str> {
    match step.result()? {
        StepResult::Failed { error } => Some(error),
        _ => None,
    }
}

/// Why the run has failed, if it has.
pub fn failure(run: &Run) -> Option<String> {
    match run.stop() {
        Some(StopReason::Failed { reason }) => Some(reason.clone()),
        _ => None,
    }
}

/// Why the run has failed or is blocked.
pub fn reason(run: &Run) -> Option<String> {
    failure(run).or_else(|| Some(run.verdict()?.blocker()?.to_string()))
}

/// The verdict of a completed run, with its details indented below it.
pub fn verdict_lines(run: &Run) -> Option<String> {
    let details = run.verdict_details().into_iter().map(|detail| format!("\n  {detail}"));
    Some(format!("{}{}", run.verdict()?, String::from_iter(details)))
}

fn run_json(id: &RunId, run: &Run, journal: &Journal) -> Result<Value> {
    let steps = run.steps.iter().map(|step| {
        let mut json = step_json(run, step, journal)?;
        let earlier =
            run.earlier_takes(step.id).into_iter().map(|take| step_json(run, take, journal));
        json["earlier_takes"] = earlier.collect::<Result<_>>()?;
        Ok(json)
    });
    let asks = run.inbox().map(|ask| ask_json(id, run, ask));
    Ok(json!({
        "run": id,
        "status": run.status().name(),
        "verdict": run.verdict().map(|verdict| verdict.name()),
        "verdict_details": run.verdict_details(),
        "team": run.team.name,
        "task": journal.text(&run.task)?,
        "result": report::of_run(run, journal)?,
        "cost_usd": run.usage.cost(),
        "tokens": tokens(&run.usage),
        "reason": reason(run),
        "notices": run.notices,
        "started": run.started,
        "updated": run.updated,
        "steps": steps.collect::<Result<Vec<_>>>()?,
        "asks": asks.collect::<Vec<_>>(),
        "race": run.latest_race().map(|race| race_json(&race)),
    }))
}

fn race_json(race: &Standings) -> Value {
    let contestant = |contestant: &Contestant| {
        let diff = contestant.diff();
        let (backend, model) = contestant.backend_and_model().unzip();
        json!({
            "letter": contestant.letter,
            "step": contestant.first.id,
            "agent": contestant.first.name(),
            "backend": backend,
            "model": model.flatten(),
            "standing": contestant.standing().name(),
            "fails_tests_of": race.failed_tests_of(contestant),
            "added": diff.map(|diff| diff.added),
            "removed": diff.map(|diff| diff.removed),
            "cost_usd": contestant.usage().cost(),
        })
    };
    json!({
        "winner": race.winner().map(|winner| winner.letter),
        "contestants": race.contestants.iter().map(contestant).collect::<Vec<_>>(),
    })
}

fn step_json(run: &Run, step: &Step, journal: &Journal) -> Result<Value> {
    let history = &step.history;
    // A step with no prompt of its own shows the one that its conversation began with.
    let opening = history.exchanges.first().map(|exchange| &exchange.prompt);
    let prompt = step
        .prompt()
        .or(opening)
        .or(history.sent_prompt.as_ref().map(|sent_prompt| &sent_prompt.prompt));
    Ok(json!({
        "id": step.id,
        "agent": step.name(),
        "status": step.status().name(),
        "depth": step.spec.depth,
        "depends_on": run.depends_on(step),
        "prompt": prompt.map(|text| journal.text(text)).transpose()?.unwrap_or_else(|| step.title()),
        "output": history.output.as_ref().map(|text| journal.text(text)).transpose()?,
        "files": step.files(),
        "error": error(step),
        "failed_attempts": history.failures,
        "notices": history.notices,
        "backend": history.route.as_ref().map(|route| &route.backend),
        "model": history.sent_prompt.as_ref().and_then(|sent_prompt| sent_prompt.model.as_ref()),
        "cost_usd": history.usage.cost(),
        "tokens": tokens(&history.usage),
        "started": history.spans.first().map(|span| span.0),
        "ended": history.spans.last().and_then(|span| span.1),
    }))
}

fn tokens(usage: &Usage) -> Value {
    let Usage { input, output, cache_read, cache_write, .. } = usage;
    json!({"input": input, "output": output, "cache_read": cache_read, "cache_write": cache_write})
}

//! `eval run`: gives every task to every team, and ends with the report.

use std::io::{self, IsTerminal as _};
use std::num::NonZeroU16;
use std::path::PathBuf;

use super::report::print_report;
use crate::cli::options::dollars;
use crate::cli::runtime::run_cancellable;
use crate::cli::{Error, ErrorKind, Global, Result, confirm, note};
use crate::config::Config;
use crate::engine::UNPRICED_TOKENS_PER_DOLLAR;
use crate::eval::attempts::{Evaluation, EvaluationRequest, Progress, unavailable_settings};
use crate::eval::{AttemptOutcome, AttemptRecord, Contender};
use crate::text::{count, headline, list};

/// The budget of each attempt, unless the config's `limits.budget_usd` is lower.
const DEFAULT_BUDGET_USD: f64 = 5.0;

/// How much of a reason a line of progress shows.
const REASON_CHARS: usize = 300;

#[derive(clap::Args)]
pub struct Args {
    /// The folder with the tasks
    #[arg(value_name = "DIR")]
    folder: PathBuf,
    /// A team's name, or its file; may be repeated
    #[arg(long, value_name = "NAME|FILE", required = true)]
    team: Vec<String>,
    /// The backend for agents that name none; may be repeated
    #[arg(long, value_name = "NAME")]
    backend: Vec<String>,
    /// The model for every step on that backend; may be repeated
    #[arg(long, value_name = "NAME")]
    model: Vec<String>,
    /// How many attempts each team makes at each task
    #[arg(long, value_name = "N", default_value = "1")]
    repeat: NonZeroU16,
    /// The most US dollars that one attempt may spend [default: 5]
    #[arg(long, value_name = "USD", value_parser = dollars)]
    budget: Option<f64>,
    /// Make the attempts on this machine or cluster from [hosts] in the config
    #[arg(long, value_name = "HOST")]
    on: Option<String>,
    /// Start without asking
    #[arg(long)]
    yes: bool,
    /// Print the report as JSON
    #[arg(long)]
    json: bool,
}

pub(super) fn run(global: &Global, args: Args) -> Result {
    let project = global.project()?;
    let config = &project.catalog.config;
    let request = EvaluationRequest {
        task_folder: args.folder.clone(),
        contenders: contenders(&args),
        host: args.on.clone(),
        repeats: args.repeat.get().into(),
        budget_usd: args.budget.unwrap_or(DEFAULT_BUDGET_USD.min(config.limits.budget_usd)),
    };
    let evaluation = Evaluation::plan(&project, &request)?;
    if evaluation.pending().next().is_some() {
        describe_plan(&evaluation, request.budget_usd, config)?;
        if !args.yes && !confirm("Start the evaluation?") {
            let hint = match io::stdin().is_terminal() {
                true => "a lower --budget, or fewer teams or tasks, cost less",
                false => "there is no terminal to ask on, so pass --yes to agree",
            };
            return Err(Error::usage("the evaluation wasn't started").hint(hint));
        }
    }

    let total = evaluation.attempts().len();
    let records =
        run_cancellable(move |cancel| evaluation.run(cancel, |progress| show(progress, total)))??;
    let records = records.ok_or_else(|| {
        Error::new(ErrorKind::Interrupted, "the work so far is kept")
            .hint("the same command goes on from here")
    })?;
    print_report(&records, &args.folder, args.json)?;
    let is_failure = |record: &AttemptRecord| {
        matches!(record.outcome, AttemptOutcome::InfrastructureFailure { .. })
    };
    if records.iter().all(is_failure) {
        return Err(Error::failed("every attempt ended in an infrastructure failure")
            .hint("fix the cause, and the same command tries them again"));
    }
    Ok(())
}

/// Every combination of a team, a backend and a model.
fn contenders(Args { team, backend, model, .. }: &Args) -> Vec<Contender> {
    let or_default = |names: &[String]| match names {
        [] => vec![None],
        names => names.iter().cloned().map(Some).collect(),
    };
    let mut contenders = Vec::new();
    for team in team {
        for backend in or_default(backend) {
            for model in or_default(model) {
                contenders.push(Contender { team: team.clone(), backend: backend.clone(), model });
            }
        }
    }
    contenders
}

/// Says what is left to do, and the most that it can cost.
fn describe_plan(evaluation: &Evaluation, budget_usd: f64, config: &Config) -> Result {
    let (total, pending) = (evaluation.attempts().len(), evaluation.pending().count());
    if pending < total {
        note(format_args!(
            "{} of {} are finished already.",
            total - pending,
            count(total, "attempt")
        ));
    }
    if let set_aside @ 1.. = evaluation.set_aside_count() {
        note(format_args!(
            "Set aside: {} of the previous evaluation, made with other statements, teams, settings or budgets.",
            count(set_aside, "result")
        ));
    }
    if let unedited @ 1.. = evaluation.unedited_statements()?.len() {
        note(format_args!(
            "warning: the statement of {} is only the commit's message, which may not name what the \
             hidden tests need. Edit statement.md, or use `eval mine --rewrite`",
            count(unedited, "task")
        ));
    }
    let unavailable = unavailable_settings(config);
    if !unavailable.is_empty() {
        note(format_args!(
            "warning: sealed attempts don't get {}, so a check that needs that will fail for every team",
            list(&unavailable)
        ));
    }
    note(format_args!(
        "{} to make, with a budget of {} each: at most {} in all.\n\
         An attempt can overshoot by the model calls under way. On a model with no known price, it \
         gets {UNPRICED_TOKENS_PER_DOLLAR} tokens for each dollar.",
        count(pending, "attempt"),
        amount(budget_usd),
        amount(budget_usd * pending as f64),
    ));
    Ok(())
}

/// An amount of dollars, with more digits if it is less than a cent.
fn amount(usd: f64) -> String {
    let digits = if usd > 0.0 && usd < 0.01 { 4 } else { 2 };
    format!("${usd:.digits$}")
}

fn show(progress: Progress<'_>, total: usize) {
    match progress {
        Progress::Verifying(task) => {
            note(format_args!("verifying the hidden tests of {}", task.id))
        }
        Progress::Started { number, attempt } => {
            let Contender { team, backend, model } = &attempt.contender;
            let backend = backend.as_ref().map(|name| format!(" on {name}")).unwrap_or_default();
            let model = model.as_ref().map(|name| format!(" with {name}")).unwrap_or_default();
            note(format_args!("[{number}/{total}] {}: {team}{backend}{model}", attempt.task.id));
        }
        Progress::Finished(record) => {
            let cost = record.cost_usd.map_or("an unknown cost".to_owned(), amount);
            let outcome = headline(&describe_outcome(&record.outcome), REASON_CHARS);
            note(format_args!("  {:.0}s, {cost}, {outcome}", record.seconds));
        }
        Progress::Warning(text) => note(format_args!("warning: {text}")),
    }
}

pub(super) fn describe_outcome(outcome: &AttemptOutcome) -> String {
    match outcome {
        AttemptOutcome::Solved => "solved".to_owned(),
        AttemptOutcome::Unsolved { reason, claimed_success: true } => {
            format!("unsolved, although it claimed success: {reason}")
        }
        AttemptOutcome::Unsolved { reason, claimed_success: false } => {
            format!("unsolved: {reason}")
        }
        AttemptOutcome::InfrastructureFailure { reason } => {
            format!("infrastructure failure: {reason}")
        }
    }
}

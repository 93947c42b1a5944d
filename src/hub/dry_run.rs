//! A dry run, which uses the real engine and the real prompts, with a placeholder for every reply.

use std::collections::{BTreeMap, VecDeque};

use jiff::Timestamp;
use serde_json::json;

use super::NewRun;
use super::launch;
use super::run_setup::Prepared;
use crate::config::Locations;
use crate::engine::patterns::Delegation;
use crate::engine::patterns::consensus_loop::GateDiff;
use crate::engine::{
    Admission, AttemptResult, Change, Effect, Engine, Input, Run, SentPrompt, StageRun, Step,
    StepRole, StepUpdate,
};
use crate::executor::CheckRequest;
use crate::executor::request::{StepAction, StepRequest};
use crate::project::{Error, Project, Result};
use crate::prompt::WorkspaceInfo;
use crate::protocol::OutputSchema;
use crate::store::{JournalWriter, Layout};
use crate::turn::{Commit, Reply};

/// Returns what each step would be sent if all went well. It calls no backend and runs no command.
pub fn dry_run_prompts(project: &Project, mut new: NewRun) -> Result<Vec<String>> {
    new.options.headless = true;
    // Nothing is spent here, so any backend will do where none is chosen yet.
    let config = &project.catalog.config;
    if new.options.backend.is_none() && config.backend.is_none() {
        new.options.backend = config.backends.keys().next().cloned();
    }
    let Prepared { mut engine, context, .. } = launch::prepare(project, new)?;
    let _ = engine.handle(Input::Admission(Admission::Granted), Timestamp::now());
    let scratch = tempfile::tempdir()
        .map_err(|cause| Error::Usage(format!("can't make a temporary folder: {cause}")))?;
    let folder = scratch.path().to_owned();
    let locations =
        Locations { project: folder.clone(), state: folder, ..project.catalog.locations.clone() };
    let mut writer =
        JournalWriter::create(&Layout::open(&locations)?, scratch.path(), context.run.clone())?;
    let mut sections = Vec::new();
    let mut queue = VecDeque::new();
    let mut board = BTreeMap::new();
    loop {
        let output = engine.take_output()?;
        writer.commit(engine.run(), &output.records, &output.blobs)?;
        queue.extend(output.effects);
        let Some(effect) = queue.pop_front() else {
            if let Some(repo) = &context.repo {
                repo.forget(context.run.as_str())?;
            }
            return Ok(sections);
        };
        let Effect::Start { step: id } = effect else { continue };
        let run = engine.run();
        let step = &engine.run()[id];
        let heading = format!("=== Step {id}: {}", step.name());
        let mut inputs = Vec::new();
        let mut outcome = AttemptResult::Merged;
        match StepRequest::new(&context, run, id, writer.journal())?.action {
            StepAction::Agent(agent) => {
                let prompt =
                    agent.template.render(&context, step.name(), &WorkspaceInfo::default());
                let backend = &agent.route.backend;
                let model = agent.route.model.as_deref().unwrap_or("its default model");
                let section = format!(
                    "{heading}, on {backend} with {model}\n\n--- System prompt\n\n{}\n\n--- Prompt\n\n{prompt}",
                    agent.system
                );
                sections.push(context.secrets.redact(section));
                board.extend(placeholder_blackboard_files(run, step));
                let sent_prompt = SentPrompt {
                    system: agent.system,
                    prompt,
                    tools: Vec::new(),
                    model: None,
                    work_dir: None,
                };
                inputs.extend([
                    Input::Step(id, StepUpdate::PromptSent(sent_prompt)),
                    Input::BlackboardRead(board.clone()),
                ]);
                outcome = AttemptResult::Replied {
                    reply: Reply { text: placeholder_reply(run, step), ..Reply::default() },
                    heard: 0,
                };
            }
            StepAction::Check(CheckRequest { command, .. })
            | StepAction::Command { command }
            | StepAction::CrossCheck { command, .. } => {
                sections.push(format!("{heading}\n\n{command}"));
                outcome = AttemptResult::Checked { output: String::new(), error: None };
            }
            StepAction::Gate { check, .. } => {
                let command = check.as_ref().map_or("No check", |check| &check.command);
                sections.push(format!("{heading}\n\n{command}"));
                // A race calls its judge only if the contestants' files differ.
                let tree = step.contestant.map(|first| first.to_string()).unwrap_or_default();
                let diff = GateDiff { tree, ..placeholder_diff() };
                inputs.push(Input::Step(id, StepUpdate::DiffCaptured(diff)));
                outcome =
                    AttemptResult::Checked { output: "[What it printed]".into(), error: None };
            }
            StepAction::Script { command, input } => {
                sections.push(context.secrets.redact(format!("{heading}\n\n{command}\n\n{input}")));
                outcome =
                    AttemptResult::Checked { output: placeholder_reply(run, step), error: None };
            }
            StepAction::Merge { .. } => {}
        }
        let is_worker = run.stage(step).is_some_and(|stage| stage.pattern.has_gate())
            && step.spec.role == StepRole::Work;
        let GateDiff { commit, files, .. } = placeholder_diff();
        let change =
            Change { before: commit.clone(), after: commit, files: files.into_iter().collect() };
        inputs.push(Input::Step(
            id,
            StepUpdate::Finished { outcome, files: is_worker.then_some(change) },
        ));
        handle_inputs(&mut engine, inputs);
    }
}

/// The changes that a dry run pretends that a gate has found.
fn placeholder_diff() -> GateDiff<String> {
    GateDiff {
        commit: Commit(String::new()),
        tree: String::new(),
        files: ["[A changed file]".to_owned()].into(),
        diff: "[The diff]".to_owned(),
        added: 0,
        removed: 0,
        since: BTreeMap::new(),
    }
}

fn handle_inputs(engine: &mut Engine, inputs: Vec<Input>) {
    for input in inputs {
        let _ = engine.handle(input, Timestamp::now());
    }
}

/// A successful reply in the form that the step is required to give.
fn placeholder_reply(run: &Run, step: &Step) -> String {
    let object = match run.output_schema(step) {
        _ if matches!(run.policy(step).delegation, Delegation::PickFrom(_))
            && step.spec.role != StepRole::Repair
            && step.previous.is_none()
            && !run.delegates(step).is_empty() =>
        {
            let entry = |agent| json!({"agent": agent, "prompt": format!("[What {} asks of it]", step.name())});
            json!({"delegation_request": {"type": "parallel", "agents": run.delegates(step).iter().map(entry).collect::<Vec<_>>()}})
        }
        None => return format!("[The result of {}]", step.name()),
        Some(OutputSchema::Review | OutputSchema::Verdict) => {
            json!({"findings": [], "verdict": "pass"})
        }
        Some(OutputSchema::Score) => json!({"vote": {"verdict": "pass", "score": 1}}),
        Some(OutputSchema::Proposal) => json!({"decision": {"action": "proceed"}}),
        Some(OutputSchema::Rating) => {
            json!({"rating": {"complexity": "medium", "stakes": "low", "compliance": "low"}})
        }
        Some(OutputSchema::Weights) => json!({"weights": []}),
        Some(OutputSchema::Ballot | OutputSchema::Sides)
            if run.stage_run_of(step.job).is_some_and(StageRun::votes_on_work) =>
        {
            json!({"ballot": {"question": "[The question]", "options": ["Pass: [One]", "Fail: [Another]"]}})
        }
        Some(OutputSchema::Ballot | OutputSchema::Sides) => {
            json!({"ballot": {"question": "[The question]", "options": ["[One]", "[Another]"]}})
        }
        Some(OutputSchema::Vote { .. } | OutputSchema::Ruling { .. }) => {
            json!({"vote": {"option": 1, "uncertainty": "low"}})
        }
    };
    format!("[The result of {}]\n\n{object}", step.name())
}

/// The names and contents of the blackboard files that a dry run pretends that the step wrote.
fn placeholder_blackboard_files(run: &Run, step: &Step) -> Vec<(String, String)> {
    run.stage(step).map(|stage| stage.pattern.dry_run_files(step)).unwrap_or_default()
}

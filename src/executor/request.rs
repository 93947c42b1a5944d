//! The input of one attempt. It is self-contained, because an attempt runs as a separate task
//! without access to the run.

use std::sync::Arc;

use super::CheckRequest;
use super::gate::GateDiffRequest;
use super::race::ContestantTests;
use crate::backend::Exchange;
use crate::config::Skill;
use crate::engine::{
    Agent, AgentSnapshot, AttemptFailure, ConflictResolution, ContinuationKind, MergeInput, Route,
    Run, Step, StepId, StepKind, StepOrigin, StepRole, Take,
};
use crate::models::Effort;
use crate::permissions::ToolLimit;
use crate::project::run_context::RunContext;
use crate::prompt::{self, PromptContext, PromptTemplate};
use crate::protocol::OutputSchema;
use crate::report::sources::with_sources;
use crate::store::memory::AgentIdentity;
use crate::store::{self, Journal};
use crate::turn::{Access, Commit, Content, Image};

/// Everything that one attempt at a step needs to know from the run.
pub(crate) struct StepRequest {
    pub take: Take,
    pub access: Access,
    pub checkout: CheckoutSpec,
    pub action: StepAction,
    /// The message of the commit that records the attempt's changes.
    pub commit_message: String,
    /// Which attempt of the take this is, from 1.
    pub attempt_number: usize,
    /// Whether the previous attempt failed.
    pub is_retry: bool,
    /// Whether the run only reviews a change, which a stranger may have written.
    pub is_review: bool,
    /// The blackboard files that the attempt must not change.
    pub protected_files: Vec<String>,
    /// The blackboard files that the step's member declares. `None` unless the step works for a
    /// member of a blackboard.
    pub own_files: Option<Vec<String>>,
}

/// The files that an attempt starts from.
pub(crate) enum CheckoutSpec {
    /// The attempt needs no files.
    None,
    InPlace {
        tip: Commit,
    },
    Worktree {
        parents: Vec<Commit>,
        /// The commit that the step's earlier attempts left.
        own: Option<Commit>,
        /// The worktree slot whose path the agent already knows from its conversation.
        slot: Option<u32>,
        /// The snapshot of the user's files that the run's changes count from.
        base: Commit,
        /// Whether the files are still the same as in `base`.
        untouched: bool,
    },
}

/// What an attempt does.
pub(crate) enum StepAction {
    Agent(AgentRequest),
    /// The project's check.
    Check(CheckRequest),
    /// A team's own command, which may do anything.
    Command {
        command: String,
    },
    Gate {
        check: Option<CheckRequest>,
        diff_request: GateDiffRequest,
    },
    /// The project's check, with another contestant's tests.
    CrossCheck {
        command: String,
        tests: Option<ContestantTests>,
    },
    /// A command that replaces an agent. `input` is the JSON for its standard input.
    Script {
        command: String,
        input: String,
    },
    /// A merge of the step's parents. `input` is merged on top of that.
    Merge {
        input: MergeInput,
        resolution: Option<ConflictResolution>,
        /// If an earlier attempt has resolved part of the conflict: the files that are left.
        conflicts_left: Option<Vec<String>>,
        agent: Option<AgentRequest>,
    },
}

/// Everything that is needed to run one turn of an agent.
pub(crate) struct AgentRequest {
    pub route: Route,
    pub effort: Option<Effort>,
    pub identity: AgentIdentity,
    pub tools: ToolLimit,
    /// Whether the agent's changes to files are kept. Only an agent program can change files
    /// without having been granted the tools for it.
    pub may_write: bool,
    /// Whether the backend is an agent program, which has its own tools.
    pub on_program: bool,
    pub skills: Vec<Arc<Skill>>,
    pub system: String,
    /// The text with which the first prompts of all the run's agents begin, if they share one.
    pub shared_prefix: Option<String>,
    pub history: Vec<Exchange>,
    pub template: PromptTemplate,
    /// The pictures that go with the prompt.
    pub images: Vec<Image>,
    /// Set if the agent is to be told what others have changed since it saw this commit.
    pub last_seen: Option<Commit>,
    /// The operator's messages that the prompt carries, and that the transcript doesn't show yet.
    pub new_messages: Vec<String>,
    /// The alternative results that the agent compares, and gets as patches.
    pub candidates: Vec<Commit>,
    pub ordinal: usize,
    pub call_limit: usize,
    pub check: Option<String>,
    /// Set if the agent receives the results of delegates that changed files. It holds the run's
    /// base commit, and the commits whose merge contains the changes.
    pub diffstat: Option<(Commit, Vec<Commit>)>,
    /// Set if the agent is to be given the diff of the run's changes.
    pub diff_request: Option<GateDiffRequest>,
}

impl StepRequest {
    pub fn new(
        context: &RunContext,
        run: &Run,
        id: StepId,
        journal: &Journal,
    ) -> store::Result<Self> {
        let step = &run[id];
        let agent = match (&step.history.route, run.agent_of(step)) {
            (Some(route), Some(snapshot)) => {
                Some(AgentRequest::new(context, run, step, route, snapshot, journal)?)
            }
            _ => None,
        };
        let resolution = step.resolution.clone();
        let conflicts_left =
            resolution.as_ref().and_then(|_| run.conflicts_left(step)).map(Vec::from);
        let action = match (&step.spec.kind, agent) {
            (StepKind::Agent { .. }, Some(agent)) => StepAction::Agent(agent),
            (StepKind::Check { command }, _)
                if run.is_project_check(step) || run.stage_run_of(id).is_none() =>
            {
                StepAction::Check(CheckRequest::new(run, step, command, journal)?)
            }
            (StepKind::Check { command }, _) => StepAction::Command { command: command.clone() },
            (StepKind::Gate { check }, _) => {
                let check =
                    check.as_ref().map(|command| CheckRequest::new(run, step, command, journal));
                StepAction::Gate {
                    check: check.transpose()?,
                    diff_request: GateDiffRequest::new(run, step),
                }
            }
            (StepKind::CrossCheck { check, tests_of }, _) => StepAction::CrossCheck {
                command: check.clone(),
                tests: ContestantTests::captured_by(run, *tests_of),
            },
            (StepKind::Script { run: command, .. }, _) => StepAction::Script {
                command: command.clone(),
                input: script_input(run, step, journal)?,
            },
            (kind, agent) => {
                StepAction::Merge { input: kind.merge_input(), resolution, conflicts_left, agent }
            }
        };
        let access = run.access(step);
        Ok(Self {
            take: step.this_take(),
            access,
            checkout: checkout_spec(run, step, access),
            action,
            commit_message: format!("{}: {}", step.name(), step.title()),
            attempt_number: step.history.spans.len(),
            is_retry: step.history.spans.len() > 1
                && matches!(step.history.last_failure, Some(AttemptFailure::Failed { .. })),
            is_review: run.review_target.is_some() && run.baseline().is_none(),
            own_files: run.own_blackboard_files(step).map(Vec::from),
            protected_files: run.protected_blackboard_files(step),
        })
    }
}

/// The JSON that a command is sent when it stands in for an agent.
fn script_input(run: &Run, step: &Step, journal: &Journal) -> store::Result<String> {
    let mut input = serde_json::Map::new();
    input.insert("task".into(), journal.text(&run.task)?.into());
    input.insert("team".into(), run.team.name.clone().into());
    if let Some(stage_run) = run.stage_run_of(step.id) {
        input.extend(with_sources(run, journal, |texts| {
            stage_run.stage.pattern.script_input(stage_run, step, texts)
        })?);
    }
    // Weights are learnt from earlier runs, which no pattern can see.
    if run.output_schema(step) == Some(OutputSchema::Weights) {
        input.insert(
            "history".into(),
            serde_json::json!(crate::project::consensus::history(journal)?),
        );
    }
    Ok(serde_json::Value::Object(input).to_string())
}

fn checkout_spec(run: &Run, step: &Step, access: Access) -> CheckoutSpec {
    let Some(base) = run.workspace.base().filter(|_| access != Access::None) else {
        return CheckoutSpec::None;
    };
    if run.workspace.is_in_place() {
        return CheckoutSpec::InPlace { tip: run.tip.as_ref().unwrap_or(base).clone() };
    }
    let parents = run.parents(step);
    let own = step.commit().cloned();
    let untouched = own.is_none() && parents.iter().all(|parent| parent == base);
    CheckoutSpec::Worktree {
        parents,
        own,
        slot: prompt::last_work_dir(run, step).and_then(|work_dir| work_dir.slot),
        base: base.clone(),
        untouched,
    }
}

fn diffstat_range(run: &Run, step: &Step) -> Option<(Commit, Vec<Commit>)> {
    let StepOrigin::Continues { of, with: ContinuationKind::Results } = step.spec.origin else {
        return None;
    };
    let has_changes = run[of].history.delegates.iter().any(|job| !run.job_files(*job).is_empty());
    let base = run.workspace.base().filter(|_| has_changes && step.history.exchanges.is_empty())?;
    Some((base.clone(), if run.workspace.is_in_place() { run.heads() } else { run.parents(step) }))
}

/// The agent's tools, without what the step's role forbids, such as editing the files of a
/// blackboard's other members.
fn tools(context: &RunContext, run: &Run, step: &Step, snapshot: &AgentSnapshot) -> ToolLimit {
    let mut tools = snapshot.tools.clone();
    let deny = |file| format!("Edit(//**/blackboard/{}/{file})", context.run);
    tools.denied.extend(run.protected_blackboard_files(step).into_iter().map(deny));
    // A judge may try things out in its worktree, but not in the operator's own folder.
    tools.read_only |= step.spec.role == StepRole::Replan
        || (run.policy(step).judges() && run.workspace.is_in_place());
    // Isolated validators could read each other's notes through the Memory tool.
    if run.policy(step).is_isolated {
        tools.denied.push("Memory".to_owned());
    }
    tools
}

/// The step's conversation so far, and the operator's pictures that it hasn't been shown yet.
fn history_and_new_images(
    run: &Run,
    step: &Step,
    route: &Route,
    journal: &Journal,
) -> store::Result<(Vec<Exchange>, Vec<Image>)> {
    let mut shown = 0;
    let mut next_images = |count: usize| -> store::Result<Vec<Image>> {
        let new = run.images.iter().take(count).skip(shown);
        shown = count;
        let live = new.filter(|image| image.step.is_none_or(|step| !run[step].is_superseded()));
        live.map(|image| {
            Ok(Image { media_type: image.media_type.clone(), base64: journal.text(&image.base64)? })
        })
        .collect()
    };
    let mut history = Vec::new();
    for exchange in run.conversation(step) {
        let own =
            if exchange.backend == route.backend { exchange.conversation.as_ref() } else { None };
        history.push(Exchange {
            prompt: Content {
                text: journal.text(&exchange.prompt)?,
                images: next_images(exchange.image_count)?,
            },
            reply: journal.text(&exchange.reply)?,
            conversation: own.map(|conversation| journal.text(conversation)).transpose()?,
        });
    }
    Ok((history, next_images(step.history.image_count)?))
}

/// The files as the agent last saw them, if this step begins a job in an earlier conversation.
fn last_seen_commit(run: &Run, step: &Step) -> Option<Commit> {
    if step.id != step.job || !step.history.exchanges.is_empty() {
        return None;
    }
    let earlier = run.previous_conversation(step)?;
    earlier.commit().or(earlier.work_dir().map(|work_dir| &work_dir.commit)).cloned()
}

impl AgentRequest {
    fn new(
        context: &RunContext,
        run: &Run,
        step: &Step,
        route: &Route,
        snapshot: &AgentSnapshot,
        journal: &Journal,
    ) -> store::Result<Self> {
        let skills = context.project.catalog.skills_for(&Agent {
            name: snapshot.name.clone(),
            tools: snapshot.tools.clone(),
            skills: snapshot.skills.clone(),
            skills_on_demand: snapshot.skills_on_demand.clone(),
            ..Agent::default()
        });
        let (history, images) = history_and_new_images(run, step, route, journal)?;
        let messages = step.messages.iter().take(step.history.messages_sent);
        let messages: Vec<_> =
            messages.map(|text| journal.text(text)).collect::<store::Result<_>>()?;
        let mut template =
            PromptTemplate::new(context, run, step, !history.is_empty(), &messages, journal)?;
        let role = journal.text(&snapshot.prompt)?;
        let shared_prefix = PromptContext { context, run, journal }
            .shared_prefix()?
            .filter(|_| prompt::role_follows_prefix(run, route, &role, &history));
        let role_in_system = match &shared_prefix {
            Some(prefix) => {
                template.insert_role(prefix, &role);
                ""
            }
            None => &role,
        };
        // Steps of one agent that start together have all been counted by now.
        let later = run.running.range(step.id..).map(|id| &run[*id]).filter(|other| {
            other.agent() == step.agent() && other.history.spans.last() == step.history.spans.last()
        });
        Ok(Self {
            route: route.clone(),
            effort: run.effort(step),
            identity: AgentIdentity {
                run: context.run.clone(),
                started: run.started,
                team: run.team.name.clone(),
                stage: step.spec.stage,
                agent: snapshot.name.clone(),
            },
            tools: tools(context, run, step, snapshot),
            // In place, changes can't be set aside, so even a judge's changes must be recorded.
            may_write: snapshot.access == Access::Write
                && (run.workspace.is_in_place() || run.keeps_changes_of(step)),
            on_program: run.capabilities(route).is_program,
            system: prompt::system(context, run, step, role_in_system, &skills.inline),
            skills: skills.offered,
            template,
            shared_prefix,
            diff_request: (run.reviews_changes(step) && history.is_empty())
                .then(|| GateDiffRequest::new(run, step)),
            history,
            images,
            last_seen: last_seen_commit(run, step),
            new_messages: messages.into_iter().skip(step.history.messages_resent).collect(),
            candidates: run.stage_run_of(step.job).map_or_else(Vec::new, |stage_run| {
                stage_run.stage.pattern.candidates(stage_run, &run[step.job])
            }),
            ordinal: run.turns(&snapshot.name).saturating_sub(later.count()),
            call_limit: run.settings.limits.turns,
            check: run.settings.check.clone(),
            diffstat: diffstat_range(run, step),
        })
    }
}

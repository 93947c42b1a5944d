//! Writes the text that agents are sent: the system prompt, and the prompt for each step.
//!
//! A prompt is built in two phases. `PromptTemplate::new` reads what it needs from the run and
//! the journal. `PromptTemplate::render` later adds what is known only once the attempt has its
//! workspace. The system prompt holds only what stays the same for an agent, so that providers can
//! cache it.
//!
//! This module never starts a program or feeds the engine. It doesn't redact either, so the caller
//! must do that before sending a prompt.

mod assignment;
mod changes;
mod check;
mod delegation;
mod draft;
mod handover;
mod inputs;
mod opening;
mod review;
mod system;

use crate::markdown::Sections;
pub(crate) use changes::changes_to_review;
pub(crate) use check::{diffstat, list_changed_files};
pub(crate) use draft::{DraftSources, draft_system};
pub(crate) use review::role_follows_prefix;
pub(crate) use system::system;

use std::fmt::Write as _;
use std::path::{Path, PathBuf};

use crate::engine::{AttemptFailure, Run, Step, StoredText, WorkDir};
use crate::permissions::granted;
use crate::project::run_context::RunContext;
use crate::store::{Journal, Result, agent_folder};
use crate::turn::Access;

/// What a prompt is written from.
#[derive(Clone, Copy)]
pub(crate) struct PromptContext<'a> {
    pub context: &'a RunContext,
    pub run: &'a Run,
    pub journal: &'a Journal,
}

impl PromptContext<'_> {
    /// Reads a stored text, or returns an empty string for `None`.
    pub fn text(self, text: Option<&StoredText>) -> Result<String> {
        text.map_or(Ok(String::new()), |text| self.journal.text(text))
    }
}

/// A prompt that lacks only what depends on the workspace.
#[derive(Default)]
pub(crate) struct PromptTemplate {
    opening: String,
    /// The path of the delegation's context file. It is relative if the file was in the requester's
    /// workspace.
    pub context_file: Option<String>,
    closing: String,
    /// Where the agent believes that it works.
    known_folder: Option<PathBuf>,
    /// Whether the agent can change files, and its changes are kept.
    writes: bool,
    /// Whether a conflict is with the project's newer state, and not between steps.
    is_rebase: bool,
    pub delegates: bool,
    /// The project's check, if the agent can run commands.
    check: Option<String>,
}

/// What is known only once the attempt has its workspace.
#[derive(Default)]
pub(crate) struct WorkspaceInfo {
    pub work_dir: Option<WorkDir>,
    /// The context file's text, or why there is none.
    pub context: Option<String>,
    pub conflicts: Vec<String>,
    /// Whether the servers that its commands start are private to them.
    pub has_own_loopback: bool,
    pub failed_setup: Option<String>,
    /// What the run has changed so far, for an agent that is given its delegates' results.
    pub diffstat: Option<String>,
    /// The run's changes, for an agent that reviews them.
    pub changes_to_review: Option<String>,
    /// The files that have changed since the agent last saw them, for one that resumes its
    /// conversation.
    pub changed_by_others: Option<String>,
}

/// Returns the working folder of the latest attempt in the step's conversation.
pub(crate) fn last_work_dir<'a>(run: &'a Run, step: &'a Step) -> Option<&'a WorkDir> {
    step.work_dir().or_else(|| run.previous_conversation(step)?.work_dir())
}

impl PromptTemplate {
    /// A prompt that is no part of a step, and so needs nothing from the run.
    pub fn plain(text: String) -> Self {
        Self { opening: text, ..Self::default() }
    }

    pub fn new(
        context: &RunContext,
        run: &Run,
        step: &Step,
        has_history: bool,
        messages: &[String],
        journal: &Journal,
    ) -> Result<Self> {
        let mut opening = Sections::default();
        let mut closing = Sections::default();
        let sources = PromptContext { context, run, journal };
        let job = &run[step.job];
        if !has_history {
            sources.write_introduction(&mut opening, step)?;
        }
        if !has_history && run.reviews_changes(step) {
            sources.write_review_context(&mut opening, step)?;
        }
        let resumes_earlier_job =
            has_history && step.id == job.id && step.history.exchanges.is_empty();
        opening.under(
            "# What the operator has told other agents\n\nThose agents are in charge of these messages. Do only your own part, and use them where they bear on it. Where one changes the task, go by the changed task.",
            &sources.messages_to_others(step)?,
        );
        if resumes_earlier_job {
            sources.write_resumption(&mut opening, job)?;
        }
        if step.previous.is_some() && step.history.exchanges.is_empty() {
            sources.write_continuation(&mut opening, step)?;
        }
        if let Some(schema) = run.output_schema(step)
            && step.history.exchanges.is_empty()
        {
            opening.section("What to hand back", &schema.instructions());
        }
        if !has_history || resumes_earlier_job {
            opening.plain(&sources.progress(job)?.unwrap_or_default());
        }
        let kept = if step.commit().is_some() {
            " The changes made so far are still in the workspace."
        } else {
            ""
        };
        closing.plain(&match &step.history.last_failure {
            Some(AttemptFailure::Failed { cause }) => {
                format!("Your last attempt failed.{kept} The cause:\n\n{cause}")
            }
            Some(AttemptFailure::MessagePending) => {
                "The hub hasn't acted on your last reply, because a message \
                came in. Take it into account, and give your whole reply again."
                    .to_owned()
            }
            Some(AttemptFailure::AmbiguousReply { question }) => question.clone(),
            Some(AttemptFailure::Paused) => {
                "You were paused until a budget was raised. Go on where you were.".to_owned()
            }
            Some(AttemptFailure::InterruptedByOperator) if step.history.exchanges.is_empty() && step.commit().is_none() => String::new(),
            Some(AttemptFailure::InterruptedByOperator) if messages.is_empty() => {
                format!("The operator paused you, and now lets you go on where you were.{kept}")
            }
            Some(AttemptFailure::InterruptedByOperator) => {
                format!("The operator interrupted you with the message below, which overrides what you were doing where they differ.{kept}")
            }
            Some(_) if has_history && step.history.output.is_some() => {
                format!("You were cut off.{kept} Go on where you were, and give your whole reply.")
            }
            Some(_) if step.commit().is_some() => {
                format!("An earlier attempt at this was cut off.{kept}")
            }
            _ => String::new(),
        });
        closing.section("What was done before this step was cut off", &sources.handover(step)?);
        closing.section("From the operator", &messages.join("\n\n"));
        if opening.0.is_empty() && closing.0.is_empty() {
            closing.plain("You were cut off. Go on, and give your whole reply.");
        }

        let runs_commands =
            run.agent_of(step).is_some_and(|agent| granted(&agent.tools).contains(&"Bash"));
        let context_file = run.plan_of(job).and_then(|plan| plan.context_file.as_ref());
        Ok(Self {
            opening: opening.0,
            context_file: context_file
                .filter(|_| !has_history)
                .map(|path| context_file_path(context, run, job, path)),
            closing: closing.0,
            known_folder: run.conversation(step).last().and_then(|last| last.folder.clone()),
            writes: run.access(step) == Access::Write && run.keeps_changes_of(step),
            is_rebase: step.spec.kind.is_rebase(),
            delegates: !run.delegates(step).is_empty(),
            check: if runs_commands && !has_history { run.settings.check.clone() } else { None },
        })
    }

    /// Returns the complete prompt.
    pub fn render(
        &self,
        context: &RunContext,
        agent: &str,
        workspace_info: &WorkspaceInfo,
    ) -> String {
        let mut text = Sections(self.opening.clone());
        if let (Some(path), Some(contents)) = (&self.context_file, &workspace_info.context) {
            text.section(&format!("Context file: {path}"), contents);
        }
        text.section(
            "The changes to review",
            workspace_info.changes_to_review.as_deref().unwrap_or_default(),
        );
        text.section(
            "What the run has changed so far",
            workspace_info.diffstat.as_deref().unwrap_or_default(),
        );
        text.under(
            "# Changed since your last turn\n\nThese files are not as you left them. Read one again before you rely on it.",
            workspace_info.changed_by_others.as_deref().unwrap_or_default(),
        );
        if let Some(command) = &self.check {
            text.section("The project's check", &check::announcement(command, self.writes));
        }
        if !workspace_info.conflicts.is_empty() {
            let files = workspace_info.conflicts.join("\n- ");
            let cause = if self.is_rebase {
                "The task is done, but the project has changed meanwhile, and the work is being moved onto its new state. \
                 `git log -p` shows the project's newer commits. \
                 In each conflict the project's lines come first, and those written for the task second. The two conflict in"
            } else {
                "Steps that worked side by side changed the same files, and their merge conflicts in"
            };
            text.section("Your part", &format!(
                "{cause}:\n\n- {files}\n\n\
                 Edit these so that the intent of both sides is kept and no conflict marker is left. A listed file \
                 without markers is binary, or was deleted by one side: write or delete it if you know what is right, \
                 and otherwise leave it for the operator to decide. Change nothing else, and don't commit."
            ));
        }
        match (&workspace_info.work_dir, &self.known_folder) {
            (Some(work_dir), None) => {
                text.section("Workspace", &self.workspace(context, agent, work_dir, workspace_info))
            }
            (Some(work_dir), Some(known)) if work_dir.folder != *known => text.section(
                "Workspace",
                &format!(
                    "You now work in {}, which holds all the work so far, except for files that git ignores. {} is no longer yours.",
                    work_dir.folder.display(),
                    known.display(),
                ),
            ),
            _ => {}
        }
        text.section(
            "The project's set-up command failed here",
            workspace_info.failed_setup.as_deref().unwrap_or_default(),
        );
        text.plain(&self.closing);
        text.0
    }

    fn workspace(
        &self,
        context: &RunContext,
        agent: &str,
        work_dir: &WorkDir,
        workspace_info: &WorkspaceInfo,
    ) -> String {
        let mut text = format!(
            "You work in {}, and relative paths count from there.",
            work_dir.folder.display()
        );
        if work_dir.slot.is_some() {
            text.push_str(
                " It is a checkout of your own that holds the work of the steps before yours.",
            );
            if self.delegates {
                text.push_str(" Other agents have theirs, so give them relative paths.");
            }
            if self.writes {
                text.push_str(" The hub records your changes, so don't commit.");
            }
            if self.writes && !workspace_info.has_own_loopback {
                text.push_str(
                    " Any database or other service that you can reach \
                     is shared with the other agents and the operator. If you start a server, use the free port in $HARNESS_PORT.",
                );
            }
        }
        let agents = context.project.layout.agents();
        let _ = write!(
            text,
            "\n\nAll agents and the operator share two live folders: the blackboard, {}, for working documents, \
             and {}, where your own folder is `{}`.",
            context.blackboard().display(),
            agents.display(),
            agent_folder(agent),
        );
        text
    }
}

/// The path of a job's context file, as its own workspace has it.
fn context_file_path(context: &RunContext, run: &Run, job: &Step, path: &str) -> String {
    let path = Path::new(path);
    let project = &context.project.catalog.locations.project;
    let requesters = job.requester().and_then(|requester| last_work_dir(run, &run[requester]));
    let mut roots = requesters.map(|work_dir| &work_dir.folder).into_iter().chain([project]);
    let inside = roots.find_map(|root| path.strip_prefix(root).ok()).unwrap_or(path);
    let inside = inside.strip_prefix(".").unwrap_or(inside);
    // The shared folders are in the project, whatever the workspace.
    let shared = [".agents", ".harness/blackboard"].iter().any(|folder| inside.starts_with(folder));
    let path = if shared { &project.join(inside) } else { inside };
    path.display().to_string()
}

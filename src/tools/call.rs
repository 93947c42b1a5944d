//! A tool call that has been checked against the rules, and how it is run.

use std::time::Duration;

use tokio_util::sync::CancellationToken;

use super::Preparation;
use super::files::patch_filter::PatchFilter;
use super::files::path_policy::{PathPolicy, ResolvedPath};
use super::jobs::Jobs;
use super::shell::{self, CommandOutcome, Exit, Lifetime, Shell, capture};
use super::web::fetch::Fetch;
use crate::permissions::{Rule, Tool};
use crate::sandbox::Denial;
use crate::text::collapse_redrawn_lines;
use crate::turn::{FileEdit, Image, PermissionRequest};

/// The longest timeout that a model may ask for.
pub(super) const MAX_TIMEOUT: Duration = Duration::from_secs(600);

/// What a model is told about a call that was cancelled.
pub const CANCELLED: &str =
    "[cancelled: this was stopped before it ended, so you may have to run it again]";

/// A tool call that has been checked against the rules, and has had no effect yet.
pub struct PreparedCall {
    pub(super) subject: String,
    /// What to run, or why the call is refused.
    pub(super) plan: Result<CallPlan, String>,
}

/// The result of checking a tool call against the rules.
pub struct CallReview {
    pub permission: CallPermission,
    /// Whether the call could have an effect that no commit records, such as a change to a
    /// database.
    pub has_external_effects: bool,
}

/// Whether a tool call may run.
#[derive(Clone, Debug, PartialEq)]
pub enum CallPermission {
    Allowed,
    /// The caller fills in [`PermissionRequest::call`], and runs the call only if the operator
    /// agrees.
    Ask(PermissionRequest),
    /// The call must not run. The text tells the model why, and what to do instead.
    Refused(String),
}

/// The result of a tool call.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ToolOutput {
    pub text: String,
    pub failed: bool,
    /// The change that the call made to a file.
    pub edit: Option<FileEdit>,
    pub images: Vec<Image>,
    /// The accesses that the sandbox denied to the command. They are shown to the operator.
    pub denials: Vec<Denial>,
}

/// Why a call needs the operator's permission.
pub(super) struct PermissionQuestion {
    pub reason: String,
    /// The allow rules that the answer "always" would add.
    pub rules: Vec<String>,
}

/// A call that is not refused. It needs permission if it has a `question`.
pub(super) struct CallPlan {
    pub tool: Tool,
    pub question: Option<PermissionQuestion>,
    pub work: CallWork,
}

/// What running a call does.
pub(super) enum CallWork {
    /// Work that blocks, and so runs on a thread of its own.
    Files(Box<FileWork>),
    Shell {
        shell: Box<Shell>,
        has_external_effects: bool,
        /// The work to await before the command runs.
        preparation: Option<Preparation>,
        filter: Box<PatchFilter>,
    },
    Fetch(Box<Fetch>),
}

type FileWork = dyn FnOnce(&CancellationToken) -> Result<ToolOutput, String> + Send + Sync;

impl PermissionQuestion {
    /// The question that an ask rule raises. It suggests no rule for "always", because no allow
    /// rule overrides an ask rule.
    pub fn by_rule(rule: &Rule) -> Self {
        Self { reason: format!("the rule `{rule}` says to ask every time"), rules: Vec::new() }
    }

    /// The question to ask before a file tool opens a file, if an ask rule covers the file or it is
    /// a likely secret.
    pub fn about_file(tool: Tool, resolved: &ResolvedPath, policy: &PathPolicy) -> Option<Self> {
        if let Some(rule) = policy.ask_rule(tool, resolved) {
            return Some(Self::by_rule(rule));
        }
        (resolved.real.exists() && policy.is_secret(resolved)).then(|| Self {
            reason: format!("`{}` may hold secrets", resolved.shown),
            rules: vec![policy.rule_to_read(resolved)],
        })
    }

    /// Turns the question into a request for the operator's permission.
    pub fn to_permission(&self, tool: &str, subject: &str) -> CallPermission {
        CallPermission::Ask(PermissionRequest {
            call: String::new(),
            tool: tool.into(),
            subject: subject.into(),
            reason: self.reason.clone(),
            rules: self.rules.clone(),
            diff: None,
        })
    }
}

impl CallWork {
    /// Wraps blocking work whose only result is text.
    pub fn text(
        work: impl FnOnce(&CancellationToken) -> Result<String, String> + Send + Sync + 'static,
    ) -> Self {
        Self::Files(Box::new(|cancel| work(cancel).map(ToolOutput::success)))
    }
}

impl PreparedCall {
    /// What the call acts on: a path, a pattern or a whole command line.
    pub fn subject(&self) -> &str {
        &self.subject
    }

    /// Whether the call could have an effect that no commit records, such as a change to a
    /// database.
    pub fn has_external_effects(&self) -> bool {
        matches!(
            self.plan,
            Ok(CallPlan { work: CallWork::Shell { has_external_effects: true, .. }, .. })
        )
    }

    pub fn review(&self) -> CallReview {
        CallReview {
            permission: self.permission(),
            has_external_effects: self.has_external_effects(),
        }
    }

    pub fn permission(&self) -> CallPermission {
        match &self.plan {
            Err(why) => CallPermission::Refused(why.clone()),
            Ok(CallPlan { question: None, .. }) => CallPermission::Allowed,
            Ok(CallPlan { question: Some(question), tool, .. }) => {
                question.to_permission(tool.name(), &self.subject)
            }
        }
    }

    /// Like [`Self::run`], but starts a background command as one of `jobs`. The result of any Bash
    /// call also tells the agent which jobs have ended since it last heard of them.
    pub async fn run_or_start(self, jobs: &mut Jobs, cancel: &CancellationToken) -> ToolOutput {
        let is_bash = matches!(self.plan, Ok(CallPlan { tool: Tool::Bash, .. }));
        let mut output = match self.plan {
            Ok(CallPlan { work: CallWork::Shell { shell, preparation, filter, .. }, .. })
                if shell.lifetime == Lifetime::Background =>
            {
                if let Some(prepare) = preparation {
                    prepare().await;
                }
                jobs.start(*shell, *filter, cancel).await
            }
            plan => Self { plan, ..self }.run(cancel).await,
        };
        if is_bash {
            jobs.announce_ended(&mut output).await;
        }
        output
    }

    /// Runs the call. The caller must have obtained any permission that it needs. A refused call
    /// does nothing, and fails with the reason.
    pub async fn run(self, cancel: &CancellationToken) -> ToolOutput {
        let outcome = match self.plan.map(|plan| plan.work) {
            Err(why) => Err(why),
            Ok(CallWork::Shell { shell, preparation, filter, .. }) => {
                if let Some(prepare) = preparation {
                    prepare().await;
                }
                let can_ask = shell.could_ask_for_more();
                let outcome = shell::run_keeping_carriage_returns(*shell, cancel, None).await;
                Ok(describe(outcome, &filter, can_ask))
            }
            Ok(CallWork::Fetch(fetch)) => match cancel.run_until_cancelled(fetch.run()).await {
                Some(page) => page.map(ToolOutput::success),
                None => Err(CANCELLED.to_owned()),
            },
            Ok(CallWork::Files(work)) => {
                let cancel = cancel.clone();
                blocking(move || {
                    if cancel.is_cancelled() {
                        return Err(CANCELLED.to_owned());
                    }
                    let output = work(&cancel)?;
                    // A cancelled search is incomplete, but an edit that was made must be reported.
                    if cancel.is_cancelled() && output.edit.is_none() {
                        return Err(CANCELLED.to_owned());
                    }
                    Ok(output)
                })
                .await
            }
        };
        outcome.unwrap_or_else(ToolOutput::failure)
    }
}

impl ToolOutput {
    /// A remark for the operator, if the sandbox seems to have denied the command something.
    pub fn hint(&self) -> Option<String> {
        let remarks: Vec<_> = self.denials.iter().map(Denial::to_string).collect();
        (!remarks.is_empty()).then(|| remarks.join("\n"))
    }

    pub fn failure(text: String) -> Self {
        Self { text, failed: true, ..Self::default() }
    }

    pub fn success(text: String) -> Self {
        Self { text, ..Self::default() }
    }
}

/// Turns a command's outcome into the tool's result. `can_ask` says whether the command would have
/// got more access if it had asked the operator.
pub(super) fn describe(outcome: CommandOutcome, filter: &PatchFilter, can_ask: bool) -> ToolOutput {
    let mut lines = vec![output_for_model(&outcome.output, filter)];
    if outcome.output.len() > 2 * capture::KEPT_BYTES {
        lines.push("[For the part left out, pipe the command through grep, head or tail.]".into());
    }
    match &outcome.exit {
        Exit::Code(0) if outcome.output.trim_end().is_empty() => lines.push("[no output]".into()),
        Exit::Code(0) => {}
        Exit::TimedOut(limit) => lines.push(format!(
            "[timed out after {} ms; if it needs longer, raise `timeout`, up to {}]",
            limit.as_millis(),
            MAX_TIMEOUT.as_millis()
        )),
        Exit::Cancelled => lines.push(CANCELLED.into()),
        exit @ (Exit::Code(_) | Exit::Signal(_) | Exit::Failed(_)) => {
            lines.push(format!("[{exit}]"))
        }
    }
    for denial in &outcome.denials {
        let advice = if can_ask { denial.advice_with_how_to_ask() } else { denial.advice() };
        lines.push(format!("[{advice}]"));
    }
    lines.retain(|line| !line.is_empty());
    ToolOutput {
        text: lines.join("\n"),
        failed: !outcome.exit.success(),
        denials: outcome.denials,
        ..ToolOutput::default()
    }
}

/// Prepares what a command has printed for a model.
///
/// `git diff` and `git log -p` print files that the command never named, so patches are filtered.
/// That comes first, because collapsing a line can remove the `+` by which the filter knows it.
pub(super) fn output_for_model(printed: &str, filter: &PatchFilter) -> String {
    collapse_redrawn_lines(&filter.apply(printed).text).trim_end().to_owned()
}

/// Runs `work` on a thread that may block, and turns a panic into an error for the model.
pub(super) async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, String> + Send + 'static,
) -> Result<T, String> {
    tokio::task::spawn_blocking(work)
        .await
        .map_err(|error| format!("The tool failed unexpectedly: {error}."))?
}

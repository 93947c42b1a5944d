//! Runs the project's set-up in a worktree, and decides whether it gets the user's logins.
//!
//! A set-up runs code from the tree, such as a package's install script. It therefore has the
//! logins and an open network only where no agent has changed a file, or if the operator agrees.
//! What it downloads then is kept, so that other trees can be set up without the logins.

use std::sync::Arc;

use super::checkout::StepWorkspace;
use super::request::{CheckoutSpec, StepAction};
use super::{Attempt, Result, blocking};
use crate::sandbox::{self, CacheFolders, Denial, Privilege, SandboxSpec};
use crate::text::{cut_middle, decode};
use crate::tools::PatchFilter;
use crate::tools::shell::{CommandOutcome, Exit};
use crate::turn::{Activity, Commit, Failure, PermissionDecision, PermissionRequest};
use crate::workspace::{LockfileChanges, Worktree, is_manifest};

/// How a shell exits when it doesn't find a program.
const COMMAND_NOT_FOUND: Exit = Exit::Code(127);

/// How registries and package managers say that a login is missing.
const LOGIN_NEEDED: &[&str] = &[
    "401",
    "403",
    "404",
    "auth",
    "credential",
    "login",
    "password",
    "token",
    "user for",
    "username",
];

/// The most bytes of a diff that an ask shows.
const MAX_DIFF_BYTES: usize = 200_000;

/// One worktree's set-up.
struct Setup<'a> {
    attempt: &'a Attempt,
    workspace: &'a Arc<StepWorkspace>,
    command: &'a str,
    /// Identifies the command together with the lockfiles.
    digest: String,
}

impl Attempt {
    /// Decides whether the set-up's changes to lockfiles are kept. They are if the run has changed
    /// a manifest.
    async fn lockfiles(&self, workspace: &Arc<StepWorkspace>) -> Result<LockfileChanges> {
        let CheckoutSpec::Worktree { untouched: false, base, .. } = &self.request.checkout else {
            return Ok(LockfileChanges::Ignore);
        };
        let workspace = workspace.clone();
        let base = base.clone();
        let changed = blocking(move || {
            Ok(workspace.repo.changed_files(&base.0, &workspace.work_dir.commit.0)?)
        })
        .await?;
        Ok(if changed.iter().any(is_manifest) {
            LockfileChanges::Keep
        } else {
            LockfileChanges::Ignore
        })
    }

    /// Whether the attempt only looks at the files, which may then be a stranger's.
    fn only_reads(&self) -> bool {
        self.request.is_review
            || matches!(&self.request.action, StepAction::Agent(agent) if agent.tools.read_only)
    }

    /// Runs the set-up if it is due. Returns its report if it failed on a tree that agents have
    /// changed, or before the check of a change under review.
    pub(super) async fn set_up(&self, workspace: &Arc<StepWorkspace>) -> Result<Option<String>> {
        let project = &self.context.project;
        let Some(command) = &project.catalog.config.workspace.setup else {
            if project.is_sealed() {
                self.download_for_check(workspace).await?;
            }
            return Ok(None);
        };
        let command_line = command.clone();
        let due = move |tree: &Worktree| {
            tree.needs_setup(&command_line).then(|| tree.setup_digest(&command_line)).transpose()
        };
        let Some(digest) = in_worktree(workspace, due).await?.flatten() else { return Ok(None) };

        let setup = Setup { attempt: self, workspace, command, digest };
        let base = match &self.request.checkout {
            CheckoutSpec::Worktree { untouched: false, base, .. } => Some(base),
            _ => None,
        };
        let CommandOutcome { exit, output, .. } = match base {
            _ if !project.has_sandbox() || self.only_reads() => {
                setup.run(Privilege::Granted, None).await
            }
            None => setup.on_untouched_tree().await?,
            Some(base) => setup.on_changed_tree(base).await?,
        };
        let lockfiles = self.lockfiles(workspace).await?;
        in_worktree(workspace, move |tree| tree.record_setup_output(lockfiles)).await?;
        let report = format!("`{command}`: {exit}\n{}", cut_middle(output.trim_end(), 1_500));
        let is_agent = matches!(self.request.action, StepAction::Agent(_));
        match (exit, base) {
            (Exit::Cancelled, _) => Err(Failure::Cancelled),
            (Exit::Code(0), _) => {
                let command_line = command.clone();
                in_worktree(workspace, move |tree| tree.record_setup_success(&command_line))
                    .await
                    .map(|_| None)
            }
            (_, Some(_)) => Ok(Some(report)),
            (_, None) if self.request.is_review && !is_agent => Ok(Some(report)),
            (COMMAND_NOT_FOUND, None) => Err(Failure::Setup(format!(
                "the set-up command needs a program that isn't installed; install it, or change `workspace.setup`. {report}"
            ))),
            (_, None) => Err(Failure::Setup(format!(
                "the set-up command fails on the untouched project; mend `workspace.setup` in the config. {report}"
            ))),
        }
    }
}

impl Setup<'_> {
    /// Earlier runs may have left files in the worktree that agents wrote, such as installed
    /// packages. Those save time, so they are removed only if the set-up needs the logins.
    async fn on_untouched_tree(&self) -> Result<CommandOutcome> {
        if in_worktree(self.workspace, Worktree::has_untracked_files).await? == Some(true) {
            let ran = self.run_as(Privilege::Granted, None, HostPrompts::Never).await;
            let was_blocked =
                ran.denials.iter().any(|denial| matches!(denial, Denial::Connection(_)));
            if ran.exit == Exit::Cancelled || (ran.exit.success() && !was_blocked) {
                return Ok(ran);
            }
            let notice = "the set-up runs again in a cleared worktree, with your registry logins";
            self.attempt.turn_context.notice(notice).await;
        }
        in_worktree(self.workspace, Worktree::remove_all_untracked).await?;
        let downloads = self.attempt.context.project.downloads();
        if downloads.match_digest(&self.digest) {
            return Ok(self.run(Privilege::Logins, None).await);
        }
        let staging = blocking(move || downloads.begin().map_err(download_cache_failure)).await?;
        let caches = CacheFolders { private: staging.folder().to_owned(), downloads: None };
        let ran = self.run(Privilege::Logins, Some(caches)).await;
        if ran.exit.success() {
            let digest = self.digest.clone();
            blocking(move || staging.publish(&digest).map_err(download_cache_failure)).await?;
        }
        Ok(ran)
    }

    async fn on_changed_tree(&self, base: &Commit) -> Result<CommandOutcome> {
        let ran = self.run(Privilege::Granted, None).await;
        if matches!(ran.exit, Exit::Code(1..)) && self.attempt.context.project.is_sealed() {
            let again = self.attempt.set_up_original_files(self.command, self.workspace, base);
            return Ok(again.await?.unwrap_or(ran));
        }
        if !matches!(ran.exit, Exit::Code(1..)) || !self.may_need_logins(&ran.output) {
            return Ok(ran);
        }
        let permission = PermissionRequest {
            call: format!("logins-{}", self.attempt.request.attempt_number),
            tool: PermissionRequest::LOGINS.to_owned(),
            subject: self.command.to_owned(),
            reason: "it failed without your registry logins. With them, it also has an open \
                     network, and it runs these changes and whatever agents have installed here"
                .to_owned(),
            rules: Vec::new(),
            diff: Some(self.diff_from(base).await?),
        };
        match self.attempt.turn_context.ask(permission).await {
            PermissionDecision::Allow => Ok(self.run(Privilege::Logins, None).await),
            PermissionDecision::Deny { .. } => Ok(ran),
        }
    }

    /// Whether a failed set-up may succeed with the user's logins. Either its output mentions a
    /// login, or it has already succeeded with the logins and the same lockfiles.
    fn may_need_logins(&self, output: &str) -> bool {
        let project = &self.attempt.context.project;
        let output = output.to_lowercase();
        sandbox::user_has_logins(&project.catalog.locations.home)
            && (LOGIN_NEEDED.iter().any(|sign| output.contains(sign))
                || project.downloads().match_digest(&self.digest))
    }

    async fn diff_from(&self, base: &Commit) -> Result<String> {
        let workspace = self.workspace.clone();
        let context = self.attempt.context.clone();
        let base = base.clone();
        blocking(move || {
            let patch = workspace.repo.patch(&base, &workspace.work_dir.commit)?;
            let filter = PatchFilter::new(
                &context.rules,
                workspace.repo.top(),
                &context.project.catalog.locations.project,
            );
            Ok(cut_middle(&filter.apply(&decode(&patch)).text, MAX_DIFF_BYTES).into_owned())
        })
        .await
    }

    async fn run(&self, privilege: Privilege, caches: Option<CacheFolders>) -> CommandOutcome {
        self.run_as(privilege, caches, HostPrompts::ForUnknownHosts).await
    }

    /// Runs the set-up, and shows it as a tool call. `caches` replaces the worktree's own caches.
    async fn run_as(
        &self,
        privilege: Privilege,
        caches: Option<CacheFolders>,
        prompts: HostPrompts,
    ) -> CommandOutcome {
        let Self { attempt, workspace, command, .. } = *self;
        let call = format!(
            "setup-{}{}",
            attempt.request.attempt_number,
            if privilege == Privilege::Logins { "-logins" } else { "" }
        );
        let tool = "Setup".to_owned();
        let subject = command.to_owned();
        attempt
            .turn_context
            .show(Activity::ToolStarted { call: call.clone(), tool, subject })
            .await;

        // The set-up sees the real checkout, since it may copy files from there.
        let usual = attempt.sandbox_spec(workspace);
        let spec = SandboxSpec {
            checkout_mount: None,
            writable: Vec::new(),
            caches: caches.unwrap_or(usual.caches.clone()),
            ..usual
        };
        let permission_callback =
            (prompts == HostPrompts::ForUnknownHosts).then(|| attempt.permission_callback());
        let sandbox = attempt
            .context
            .project
            .sandbox(spec, attempt.context.network.for_attempt(permission_callback));
        let shell = attempt.shell(command, workspace, sandbox.map(|sandbox| (sandbox, privilege)));
        let ran = attempt.run_shell(shell, None).await;

        let output = ran.output.clone();
        let failed = !ran.exit.success();
        attempt.turn_context.show(Activity::ToolEnded { call, output, failed, edit: None }).await;
        ran
    }
}

/// When the operator is asked about a host that the set-up wants to reach.
#[derive(Clone, Copy, PartialEq)]
enum HostPrompts {
    ForUnknownHosts,
    Never,
}

/// Does blocking work on the workspace's worktree. Returns `None` if the run works in place.
pub(super) async fn in_worktree<T: Send + 'static>(
    workspace: &Arc<StepWorkspace>,
    work: impl FnOnce(&Worktree) -> std::result::Result<T, crate::workspace::Error> + Send + 'static,
) -> Result<Option<T>> {
    let workspace = workspace.clone();
    blocking(move || Ok(workspace.worktree.as_ref().map(work).transpose()?)).await
}

pub(super) fn download_cache_failure(cause: std::io::Error) -> Failure {
    Failure::Setup(format!(
        "can't keep the set-up's downloads in the state folder: {cause}; free some space there"
    ))
}

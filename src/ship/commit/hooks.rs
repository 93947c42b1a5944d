//! Runs the user's git hooks in a worktree that holds the files of the commit.

use std::path::Path;

use super::confirmation::HookChanges;
use super::session::{Session, secrets_of};
use super::{Error, HookFailure, Mode, Options, Progress, Push, Result};
use crate::environment::project_bin_folders;
use crate::project::{COMMAND_TIMEOUT, Project};
use crate::store::RunId;
use crate::tools::shell::{self, CommandOutcome, Exit, Lifetime, Shell};
use crate::turn::Commit;
use crate::workspace::{
    CleanupMode, CommitWriter, Hook, HookAccess, HookRepository, INDEX_FILE, LockfileChanges,
    MESSAGE_FILE, RunChange, StagedCommit, UserHooks, Worktree,
};

/// Runs the hooks of one commit or push.
pub(super) struct HookRunner<'a> {
    session: &'a Session<'a>,
    hooks: &'a UserHooks,
    passed: Vec<Hook>,
    /// How the set-up failed in the current worktree, which may explain why a hook does.
    setup_failure: Option<String>,
}

/// One call of a hook.
struct HookCall<'a> {
    hook: Hook,
    args: &'a [&'a str],
    input: Option<String>,
}

/// Runs the user's `pre-push` hook, if they have one, on the files of the branch's tip. The caller
/// then pushes with `--no-verify`.
///
/// In [`Mode::Unattended`], the hook has no logins, so the hook of Git LFS can't upload its files.
pub fn run_pre_push_hook(
    project: &Project,
    id: &RunId,
    push: Push<'_>,
    options: Options<'_>,
) -> Result<()> {
    let repo = project.repo_of(id)?;
    let records = repo.commit_records(id.as_str())?;
    let record = records.iter().rfind(|record| record.branch == push.branch);
    let record = record.ok_or_else(|| Error::NoChanges(id.clone()))?;
    let change = RunChange {
        run: id.to_string(),
        base: record.base.clone(),
        result: record.result.clone(),
        is_in_place: false,
    };
    let hooks = repo.user_hooks(&change)?;
    let (tip, files) = hooks.branch_tip(push.branch)?;
    if !hooks.may_exist(Hook::PrePush, &files)? {
        return Ok(());
    }
    let secrets = secrets_of(project, &repo);
    HookChanges::find(&repo, &hooks, &change, Some(&files), &secrets)?
        .require_confirmation(options)?;
    let session = Session::new(project, &repo, &secrets, options)?;
    let remote_tip = push.remote_tip.map_or_else(|| "0".repeat(tip.len()), str::to_owned);
    let input = format!("refs/heads/{0} {tip} refs/heads/{0} {remote_tip}\n", push.branch);
    let url = match options.mode {
        Mode::Attended => push.url.to_owned(),
        Mode::Unattended => without_login(push.url),
    };
    let args = [push.remote, &url];
    let mut runner = HookRunner::new(&session, &hooks);
    runner.on_commit(Hook::PrePush, push.branch, (&tip, &files), &args, Some(input))
}

impl<'a> HookRunner<'a> {
    pub fn new(session: &'a Session<'a>, hooks: &'a UserHooks) -> Self {
        Self { session, hooks, passed: Vec::new(), setup_failure: None }
    }

    /// The names of the hooks that have passed so far.
    pub fn passed(&self) -> Vec<String> {
        self.passed.iter().map(|hook| hook.name().to_owned()).collect()
    }

    /// Runs the hooks that git runs before it makes a commit, and returns the commit as they left
    /// it.
    ///
    /// Many formatters, such as those of the `pre-commit` framework, fix files without staging them
    /// and then fail. Their fixes are staged, as the user would do, and the hooks run once more.
    pub fn before_commit(
        &mut self,
        writer: &CommitWriter<'_>,
        mut staged: StagedCommit,
    ) -> Result<StagedCommit> {
        let (first, source) = if staged.is_merge() {
            (Hook::PreMergeCommit, "merge")
        } else {
            (Hook::PreCommit, "message")
        };
        let calls: [(Hook, &[&str]); 3] = [
            (first, &[]),
            (Hook::PrepareCommitMsg, &[MESSAGE_FILE, source]),
            (Hook::CommitMsg, &[MESSAGE_FILE]),
        ];
        let mut any_exists = false;
        for (hook, _) in calls {
            any_exists |= self.hooks.may_exist(hook, &staged.files)?;
        }
        if !any_exists {
            return Ok(staged);
        }
        let mut is_retry = false;
        loop {
            let worktree = self.lease(&staged.files)?;
            let repository = self.hooks.before_commit(&worktree, writer, &staged, self.access())?;
            let called = calls.into_iter().try_for_each(|(hook, args)| {
                self.call(&worktree, &repository, HookCall { hook, args, input: None })
            });
            match called {
                Err(Error::HookFailed(failure))
                    if failure.name == Hook::PreCommit.name() && !is_retry =>
                {
                    drop(repository);
                    let edited = worktree.commit("Fixes by a hook", self.session.owner.as_str())?;
                    let fixed = writer.restage(&staged, &edited.commit)?;
                    staged = fixed.ok_or(Error::HookFailed(failure))?;
                    is_retry = true;
                }
                called => {
                    called?;
                    let staged = repository.read_back(writer, staged)?;
                    let is_empty = staged.message.is_empty();
                    return if is_empty { Err(Error::EmptyMessage) } else { Ok(staged) };
                }
            }
        }
    }

    /// Runs a hook on a commit that is in the user's repository, given as its id and its files.
    pub fn on_commit(
        &mut self,
        hook: Hook,
        branch: &str,
        commit: (&str, &Commit),
        args: &[&str],
        input: Option<String>,
    ) -> Result<()> {
        if !self.hooks.may_exist(hook, commit.1)? {
            return Ok(());
        }
        let worktree = self.lease(commit.1)?;
        let repository = self.hooks.on_commit(&worktree, branch, commit, self.access())?;
        self.call(&worktree, &repository, HookCall { hook, args, input })
    }

    /// Leases a worktree with these files and the project's dependencies.
    ///
    /// Hooks that run outside the sandbox get a worktree of the operator's, in which neither agents
    /// nor sandboxed hooks have left a file.
    fn lease(&mut self, files: &Commit) -> Result<Worktree> {
        let Session { project, repo, owner, options, .. } = self.session;
        let owner = format!("{owner}/hooks");
        let setup = project.catalog.config.workspace.setup.as_deref();
        let worktree = match options.mode {
            Mode::Attended => repo.lease_try_worktree(files, &owner)?,
            Mode::Unattended if !project.has_sandbox() => return Err(Error::NoSandbox),
            Mode::Unattended => {
                let worktree = repo.lease_check_worktree(files, &owner)?;
                worktree.clean(CleanupMode::UnlessSameCommit, setup)?;
                worktree
            }
        };
        self.setup_failure = None;
        if let Some(setup) = setup.filter(|setup| worktree.needs_setup(setup)) {
            self.session.report(Progress::Setup);
            let sandbox = project.sandbox_outside_run(repo, worktree.folders())?;
            let ran = self.run(Shell { sandbox, ..self.shell(setup.to_owned(), &worktree) })?;
            worktree.record_setup_output(LockfileChanges::Ignore)?;
            if ran.exit.success() {
                worktree.record_setup_success(setup)?;
            } else {
                self.setup_failure = Some(format!("{}\n{}", ran.exit, ran.output_with_cause()));
            }
        }
        Ok(worktree)
    }

    fn access(&self) -> HookAccess {
        HookAccess {
            has_user_settings: self.session.options.mode == Mode::Attended,
            borrows_dependencies: self.session.project.catalog.config.workspace.setup.is_none(),
        }
    }

    /// Runs a hook as git does, if it exists.
    fn call(
        &mut self,
        worktree: &Worktree,
        repository: &HookRepository<'_>,
        HookCall { hook, args, input }: HookCall<'_>,
    ) -> Result<()> {
        let Some(program) = repository.program(hook) else { return Ok(()) };
        let Session { project, repo, options, .. } = self.session;
        let name = hook.name();
        self.session.report(Progress::Hook { name });
        let mut shell = Shell {
            input,
            cwd: worktree.root().to_owned(),
            path_folders: project_bin_folders(worktree.root(), worktree.cwd()),
            ..self.shell(command_line(&program, args), worktree)
        };
        let mut set = |name: &str, value: &str| shell.env.push((name.into(), Some(value.into())));
        set("PWD", &worktree.root().to_string_lossy());
        if hook != Hook::PrePush {
            set("GIT_INDEX_FILE", INDEX_FILE);
            set("GIT_EDITOR", ":");
        }
        if options.mode == Mode::Unattended {
            let mut folders = worktree.folders();
            folders.git_objects.extend(repository.readable.iter().cloned());
            shell.sandbox =
                Some(project.sandbox_outside_run(repo, folders)?.ok_or(Error::NoSandbox)?);
        }
        let ran = self.run(shell)?;
        if ran.exit.success() {
            if !self.passed.contains(&hook) {
                self.passed.push(hook);
            }
            return Ok(());
        }
        let mut output = ran.output_with_cause();
        if let Some(failure) = &self.setup_failure {
            output.push_str(&format!("\nBefore the hook, the set-up failed too: {failure}"));
        }
        let output = self.session.quote(output);
        Err(Error::HookFailed(HookFailure { name, exit: ran.exit.to_string(), output }))
    }

    /// Describes a command in the worktree's project folder, outside any sandbox.
    fn shell(&self, command: String, worktree: &Worktree) -> Shell {
        let timeout = self.session.project.catalog.config.command_timeout;
        Shell {
            command,
            input: None,
            cwd: worktree.cwd().to_owned(),
            env: worktree.env().into_iter().chain(self.session.secrets.withheld()).collect(),
            path_folders: Vec::new(),
            lifetime: Lifetime::Limited(timeout.unwrap_or(COMMAND_TIMEOUT)),
            sandbox: None,
        }
    }

    fn run(&self, shell: Shell) -> Result<CommandOutcome> {
        let Session { runtime, options, .. } = self.session;
        let ran = runtime.block_on(shell::run(shell, options.cancel, None));
        if ran.exit == Exit::Cancelled { Err(Error::Cancelled) } else { Ok(ran) }
    }
}

/// Returns the shell command that starts a hook. Like git, it puts git's own helpers on the `PATH`.
fn command_line(program: &Path, args: &[&str]) -> String {
    let program = program.to_string_lossy();
    let words = shlex::try_join([&*program].into_iter().chain(args.iter().copied()));
    // Only a NUL byte can't be quoted, and no program can be given one.
    format!("PATH=\"$(git --exec-path):$PATH\" {}", words.as_deref().unwrap_or("false"))
}

/// Returns the address of a remote without the login that an HTTP address can hold.
fn without_login(url: &str) -> String {
    match reqwest::Url::parse(url) {
        Ok(mut parsed) if parsed.scheme().starts_with("http") => {
            let _ = parsed.set_username("").and_then(|()| parsed.set_password(None));
            parsed.into()
        }
        _ => url.to_owned(),
    }
}

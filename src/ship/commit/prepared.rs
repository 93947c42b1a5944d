//! Prepares the commit of a run, and then makes it.

use super::check::ProjectCheck;
use super::confirmation::HookChanges;
use super::hooks::HookRunner;
use super::session::{Session, secrets_of};
use super::{
    Committed, Error, HookChange, Mode, NewCommit, Options, PlannedCommit, Progress, Result,
    Target, Verification, history,
};
use crate::engine::Run;
use crate::project::redact::Secrets;
use crate::project::{Changes, Project};
use crate::store::RunId;
use crate::workspace::{
    CommitPlan, CommitWriter, FileChange, Hook, RunChange, TerminalAccess, UserHooks,
};

/// A commit that has been worked out, and not yet made. It holds no lock and no worktree.
pub struct PreparedCommit {
    project: Project,
    changes: Changes,
    secrets: Secrets,
    plan: CommitPlan,
    files: Vec<FileChange>,
    hooks: UserHooks,
    hook_changes: HookChanges,
    check: ProjectCheck,
    signs: bool,
    is_addition: bool,
    force: bool,
    blocker: Option<String>,
}

/// Works out what committing the run to `target` would add.
///
/// With `force`, neither a blocked run nor a failing check stops the commit.
pub fn prepare(
    project: &Project,
    id: &RunId,
    run: &Run,
    target: Target,
    force: bool,
) -> Result<PreparedCommit> {
    if run.review_target.as_ref().is_some_and(|target| target.pull_request.is_some()) {
        return Err(Error::ReviewOfPullRequest(id.clone()));
    }
    let changes = Changes::of_run(project, id, run)?.ok_or_else(|| Error::NoChanges(id.clone()))?;
    let blocker = run.apply_blocker().map(|blocker| blocker.to_string());
    if let Some(blocker) = blocker.clone().filter(|_| !force) {
        return Err(Error::Blocked { run: id.clone(), blocker });
    }
    let repo = &changes.repo;
    let secrets = secrets_of(project, repo);
    let change = RunChange {
        run: id.to_string(),
        base: run.workspace.base().unwrap_or(&changes.to).clone(),
        result: changes.to.clone(),
        is_in_place: changes.in_place,
    };
    let redact = |error| Error::from_workspace(error, &secrets);
    let mut plan = repo.plan_commit(&change, &target).map_err(redact)?;
    secrets.redact_each(&mut plan.ignored);
    let files = changes.redact_paths(repo.changes(&plan.before, &plan.after)?);
    if files.is_empty() && plan.merges.is_empty() {
        let has_changes = changes.files()?.len() > plan.ignored.len();
        return Err(if has_changes {
            Error::AlreadyCommitted { run: id.clone(), branch: plan.branch }
        } else {
            Error::NoChanges(id.clone())
        });
    }
    let signs = CommitWriter::new(repo, &plan)?.signs()?;
    repo.check_against_checkout(&plan).map_err(redact)?;
    let hooks = repo.user_hooks(&change)?;
    let own_branch = (target != Target::CurrentBranch).then_some(&plan.after);
    let records = repo.commit_records(id.as_str())?;
    Ok(PreparedCommit {
        is_addition: records.iter().any(|record| record.branch == plan.branch),
        project: project.clone(),
        hook_changes: HookChanges::find(repo, &hooks, &change, own_branch, &secrets)?,
        check: ProjectCheck::of(project, id, run)?,
        changes,
        secrets,
        plan,
        files,
        hooks,
        signs,
        force,
        blocker,
    })
}

impl PreparedCommit {
    /// The name of the branch that gets the commits.
    pub fn branch(&self) -> &str {
        &self.plan.branch
    }

    /// The files that the planned commits will contain, with redacted paths. It is empty if only a
    /// merge commit is needed, and then the plan may be empty too.
    pub fn files(&self) -> &[FileChange] {
        &self.files
    }

    /// Returns the redacted patch of [`PreparedCommit::files`], for drafting a message. It leaves
    /// out the files that no model may read.
    pub fn patch(&self) -> Result<String> {
        let patch = self.project.patch_for_model(
            &self.changes.repo,
            &self.plan.before,
            &self.plan.after,
        )?;
        Ok(self.secrets.redact(patch))
    }

    /// Whether the branch has earlier commits of the run, so that these add only what is new.
    pub fn is_addition(&self) -> bool {
        self.is_addition
    }

    /// The files that the run changed and that stay out of the commit, because git ignores them.
    pub fn ignored_files(&self) -> &[String] {
        &self.plan.ignored
    }

    /// The changes that the operator must confirm. See [`Options::hook_changes_confirmed`].
    pub fn hook_changes(&self) -> &[HookChange] {
        self.hook_changes.unconfirmed()
    }

    /// Whether the commits will be signed. If so, in [`Mode::Attended`] the signing program may ask
    /// for a passphrase, and a full-screen caller must lend it the terminal from
    /// [`Progress::Signing`] until [`PreparedCommit::commit`] returns. Hooks never get the terminal.
    pub fn signs(&self) -> bool {
        self.signs
    }

    /// Makes the commits. After an error it may be called again, for example with another message.
    /// If the run or the branch has changed since, call [`prepare`] again instead.
    pub fn commit(&self, plan: &[PlannedCommit], options: Options<'_>) -> Result<Committed> {
        let Self { changes: Changes { repo, run, .. }, secrets, .. } = self;
        let groups = self.group_files(plan)?;
        self.hook_changes.require_confirmation(options)?;
        let session = Session::new(&self.project, repo, secrets, options)?;
        let mut hooks = HookRunner::new(&session, &self.hooks);
        let mut writer = CommitWriter::new(repo, &self.plan)?;
        self.add_commits(&mut writer, &mut hooks, groups)?;

        let check = self.check.run(&session, writer.files(), &self.plan.before, self.force)?;
        if self.signs {
            session.report(Progress::Signing);
            let signed = writer.sign(match options.mode {
                Mode::Attended => TerminalAccess::Allowed,
                Mode::Unattended => TerminalAccess::Denied,
            });
            session.stop_if_cancelled()?;
            signed?;
        }
        let commits = writer.commits().iter();
        let commits: Vec<_> = commits
            .map(|(id, commit)| NewCommit { id: id.clone(), message: commit.message.clone() })
            .collect();
        let tip = commits.last().ok_or_else(|| Error::NoChanges(run.clone()))?.id.as_str();
        let files = writer.files();
        let mut changed_by_hooks = repo.changed_files(&self.plan.after.0, &files.0)?;
        let verification =
            Verification { check, hooks: hooks.passed(), blocker: self.blocker.clone() };
        history::save_verification(repo, run, tip, &verification)?;
        session.stop_if_cancelled()?;
        let notes = writer.finish().map_err(|error| Error::from_workspace(error, secrets))?;

        // The commit is made, so nothing from here on is an error.
        self.changes.record_commit(self.branch());
        let mut notes: Vec<_> = notes.iter().map(ToString::to_string).collect();
        match hooks.on_commit(Hook::PostCommit, self.branch(), (tip, files), &[], None) {
            Ok(()) => {}
            Err(Error::HookFailed(failure)) => notes.push(format!("{failure}\n{}", failure.output)),
            Err(error) => {
                notes.push(format!("the post-commit hook didn't run to its end: {error}"))
            }
        }
        secrets.redact_each(notes.iter_mut().chain(&mut changed_by_hooks));
        let branch = self.branch().to_owned();
        Ok(Committed { branch, commits, verification, changed_by_hooks, notes })
    }

    /// Adds the merges and then a commit for each group, each after its hooks have passed.
    fn add_commits(
        &self,
        writer: &mut CommitWriter<'_>,
        hooks: &mut HookRunner<'_>,
        groups: Vec<FileGroup<'_>>,
    ) -> Result<()> {
        for merge in &self.plan.merges {
            let staged = writer.stage_merge(merge);
            let staged = staged.map_err(|error| Error::from_workspace(error, &self.secrets))?;
            let staged = hooks.before_commit(writer, staged)?;
            writer.add(staged)?;
        }
        for FileGroup { message, files } in groups {
            let mut staged = writer.stage(&files, &self.secrets.redact(message.to_owned()))?;
            if !writer.is_empty(&staged)? {
                staged = hooks.before_commit(writer, staged)?;
            }
            // A formatter may have taken back every change.
            if !writer.is_empty(&staged)? {
                writer.add(staged)?;
            }
        }
        if writer.commits().is_empty() {
            return Err(Error::NoChanges(self.changes.run.clone()));
        }
        Ok(())
    }

    /// Assigns each file to one of the planned commits, and drops the commits that get none.
    fn group_files<'a>(&'a self, plan: &'a [PlannedCommit]) -> Result<Vec<FileGroup<'a>>> {
        let mut groups: Vec<_> = plan
            .iter()
            .map(|commit| FileGroup { message: &commit.message, files: Vec::new() })
            .collect();
        for file in &self.files {
            let is_named =
                |name: &String| *name == file.path || file.old_path.as_ref() == Some(name);
            let group = match plan.iter().position(|commit| commit.files.iter().any(is_named)) {
                Some(position) => groups.get_mut(position),
                None => groups.last_mut(),
            };
            group.ok_or(Error::EmptyMessage)?.files.push(file);
        }
        groups.retain(|group| !group.files.is_empty());
        if groups.iter().any(|group| group.message.trim().is_empty()) {
            return Err(Error::EmptyMessage);
        }
        Ok(groups)
    }
}

/// The message and the files of one commit.
struct FileGroup<'a> {
    message: &'a str,
    files: Vec<&'a FileChange>,
}

//! Queries the branches and the history of the user's repository.

use std::fs;
use std::path::PathBuf;

use crate::paths::readable_entries;
use crate::text;
use crate::workspace::error::{CommitRefusal, Result};
use crate::workspace::git::{self, Git};
use crate::workspace::repo::Repo;

/// The files that git keeps while it waits for the user to continue, and what each stands for.
const OPERATIONS: [(&str, &str); 6] = [
    ("rebase-merge", "a rebase"),
    ("rebase-apply", "a rebase or `git am`"),
    ("MERGE_HEAD", "a merge"),
    ("CHERRY_PICK_HEAD", "a cherry-pick"),
    ("REVERT_HEAD", "a revert"),
    ("sequencer", "a cherry-pick or a revert"),
];

/// The user's repository, as far as commits need to know it.
pub struct UserRepository {
    pub git: Git,
    /// The git directory that its worktrees share.
    pub common_dir: PathBuf,
}

impl Repo {
    pub(in crate::workspace) fn user_repository(&self) -> Result<UserRepository> {
        let found = self.project.git().zip(self.project.common_dir.clone());
        let (git, common_dir) =
            found.ok_or_else(|| CommitRefusal::NoRepository(self.top().to_owned()))?;
        Ok(UserRepository { git, common_dir })
    }

    /// The messages of the latest commits before the user's HEAD, newest first and without merges.
    pub fn recent_messages(&self, limit: usize) -> Result<Vec<String>> {
        let Some((git, head)) = self.project.git().zip(self.project.head()) else {
            return Ok(Vec::new());
        };
        let log = git.command(["log", "-z", "--no-merges", "--no-show-signature", "--format=%B"]);
        let log = log.args(["--encoding=UTF-8", &format!("--max-count={limit}"), &head, "--"]);
        let output = log.bytes()?;
        let messages = output.split(|&byte| byte == 0);
        let messages = messages.map(|message| text::decode(message).trim().to_owned());
        Ok(messages.filter(|message| !message.is_empty()).collect())
    }
}

impl UserRepository {
    /// Returns the branch that is checked out, if it can take a commit now.
    pub fn current_branch(&self) -> Result<String> {
        let git_dir = self.git_dir()?;
        if let Some((_, name)) = OPERATIONS.iter().find(|(file, _)| git_dir.join(file).exists()) {
            return Err(CommitRefusal::OperationInProgress(name).into());
        }
        if !self.git.command(["ls-files", "--unmerged"]).bytes()?.is_empty() {
            return Err(CommitRefusal::OperationInProgress("resolving a conflict").into());
        }
        Ok(self.head_branch().ok_or(CommitRefusal::DetachedHead)?)
    }

    /// The branch that HEAD names. Before the first commit, it has no ref yet.
    pub fn head_branch(&self) -> Option<String> {
        let head = self.git.command(["symbolic-ref", "--quiet", "HEAD"]).text().ok()?;
        head.strip_prefix("refs/heads/").map(str::to_owned)
    }

    /// The git directory of this checkout. In a linked worktree, it differs from the common one.
    pub fn git_dir(&self) -> Result<PathBuf> {
        self.git.command(["rev-parse", "--absolute-git-dir"]).path()
    }

    pub fn require_valid_name(&self, branch: &str) -> Result<()> {
        let check = self.git.command(["check-ref-format", &branch_ref(branch)]);
        if branch.starts_with('-') || branch == "HEAD" || check.run().is_err() {
            return Err(CommitRefusal::InvalidBranchName(branch.to_owned()).into());
        }
        Ok(())
    }

    /// Fails if any worktree of the repository is on the branch, or is rebasing it.
    pub fn refuse_checked_out(&self, branch: &str) -> Result<()> {
        let full_name = branch_ref(branch);
        let worktrees = self.git.command(["worktree", "list", "--porcelain", "-z"]).bytes()?;
        let wanted = format!("branch {full_name}");
        let is_current = worktrees.split(|&byte| byte == 0).any(|line| line == wanted.as_bytes());
        let linked = readable_entries(self.common_dir.join("worktrees")).map(|entry| entry.path());
        let is_rebased = linked.chain([self.common_dir.clone()]).any(|git_dir| {
            ["rebase-merge/head-name", "rebase-apply/head-name"].iter().any(|file| {
                fs::read_to_string(git_dir.join(file)).is_ok_and(|name| name.trim() == full_name)
            })
        });
        if is_current || is_rebased {
            return Err(CommitRefusal::BranchCheckedOut(branch.to_owned()).into());
        }
        Ok(())
    }

    /// The commit that a branch points to, if the branch exists.
    pub fn tip_of(&self, branch: &str) -> Option<String> {
        self.git.command(["show-ref", "--verify", "--hash", &branch_ref(branch)]).text().ok()
    }

    /// Returns the full id of a commit, which must be in the repository.
    pub fn require_commit(&self, id: &str) -> Result<String> {
        let verify = self.git.command(["rev-parse", "--quiet", "--verify", "--end-of-options"]);
        let found = verify.args([format!("{id}^{{commit}}")]).text();
        Ok(found.map_err(|_| CommitRefusal::MissingCommit(id.to_owned()))?)
    }

    /// Whether `commit` is one of `tips` or an ancestor of one. A pruned commit is neither.
    pub fn is_in_history(&self, commit: &str, tips: &[String]) -> bool {
        let has =
            |tip| self.git.command(["merge-base", "--is-ancestor", commit, tip]).run().is_ok();
        tips.iter().map(String::as_str).any(has)
    }

    /// The best common ancestor of `commit` and a merge of `tips`, if they share any history.
    pub fn merge_base(&self, commit: &str, tips: &[String]) -> Result<Option<String>> {
        let (found, id) = self.git.command(["merge-base", commit]).args(tips).yes_or_no()?;
        Ok(found.then(|| text::decode(&id).trim().to_owned()))
    }

    /// Returns a setting as the user has it, without the overrides of this program.
    pub fn setting(&self, key: &'static str, kind: &str) -> Result<Option<PathBuf>> {
        let git = self.git.clone().without_override(key);
        let (found, value) = git.command(["config", "-z", kind, "--get", key]).yes_or_no()?;
        Ok(found.then(|| git::path(git::fields(&value).next().unwrap_or_default())))
    }

    /// Whether the user signs their commits.
    pub fn signs_commits(&self) -> Result<bool> {
        let setting = self.setting("commit.gpgSign", "--type=bool")?;
        Ok(setting.is_some_and(|value| value.as_os_str() == "true"))
    }

    /// Moves a branch from `old` to `new`, and fails if it is no longer at `old`.
    pub fn move_branch(
        &self,
        branch: &str,
        old: Option<&str>,
        new: &str,
        reason: &str,
    ) -> Result<()> {
        let update = self.git.command(["update-ref", "-m", reason, &branch_ref(branch), new]);
        update.args([old.unwrap_or_default()]).run().map_err(|error| {
            if self.tip_of(branch).as_deref() == old {
                error
            } else {
                CommitRefusal::BranchMoved(branch.to_owned()).into()
            }
        })
    }
}

pub fn branch_ref(branch: &str) -> String {
    format!("refs/heads/{branch}")
}

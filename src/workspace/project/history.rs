//! Reads the commits of the user's own repository.

use std::path::PathBuf;

use crate::workspace::error::{Error, Result};
use crate::workspace::git::{self, Git};
use crate::workspace::repo::Repo;

/// The history of the branch that the user is on.
pub struct UserHistory {
    git: Git,
    /// The commits that change the project's folder, newest first.
    pub commits: Vec<String>,
    /// Whether the repository is a shallow clone, whose oldest commits seem to have no parent.
    pub is_shallow: bool,
}

/// One commit of the user's repository.
pub struct UserCommit {
    pub hash: String,
    pub parents: Vec<String>,
    pub message: String,
}

impl Repo {
    /// Returns `None` if the project is in no repository, or that has no commit yet.
    pub fn user_history(&self) -> Result<Option<UserHistory>> {
        let (Some(git), Some(head)) = (self.project.git(), self.project.head()) else {
            return Ok(None);
        };
        let folder = Some(self.project_prefix()).filter(|prefix| !prefix.as_os_str().is_empty());
        let list = git.command(["rev-list", "--date-order", &head, "--"]);
        let commits = list.args(folder.map(git::literal)).text()?;
        let commits = commits.lines().map(str::to_owned).collect();
        let is_shallow = git.command(["rev-parse", "--is-shallow-repository"]).text()? == "true";
        Ok(Some(UserHistory { git, commits, is_shallow }))
    }
}

impl UserHistory {
    pub fn commit(&self, hash: &str) -> Result<UserCommit> {
        let show = ["rev-list", "--max-count=1", "--no-commit-header", "--encoding=UTF-8"];
        let show =
            self.git.command(show).args(["--format=%H %P%n%B", "--end-of-options", hash, "--"]);
        let text = show.text()?;
        let (hashes, message) = text.split_once('\n').unwrap_or((&text, ""));
        let mut hashes = hashes.split_whitespace().map(str::to_owned);
        let hash =
            hashes.next().ok_or_else(|| Error::Refused(format!("{hash} is not a commit")))?;
        Ok(UserCommit { hash, parents: hashes.collect(), message: message.to_owned() })
    }

    /// The paths on which two commits differ. A renamed file has two.
    pub fn changed_paths(&self, from: &str, to: &str) -> Result<Vec<PathBuf>> {
        let diff = ["diff-tree", "-r", "-z", "--name-only", "--no-renames", from, to, "--"];
        self.git.command(diff).paths()
    }

    /// Whether a line that matches the extended regular expression `line` was added to or removed
    /// from a file that matches `glob`.
    pub fn changes_line(&self, from: &str, to: &str, glob: &str, line: &str) -> Result<bool> {
        let diff = ["diff-tree", "-r", "--name-only", "-G", line, from, to, "--", glob];
        Ok(!self.git.command(diff).bytes()?.is_empty())
    }
}

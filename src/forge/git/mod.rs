//! Fetches and pushes with the user's own git, which has their settings, logins and hooks.

mod failure;
pub(super) mod remotes;
mod template;

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use self::remotes::Remote;
use super::process::{self, Output};
use super::{Error, Result};

/// The time limit for a command that transfers no objects.
const QUERY_TIMEOUT: Duration = Duration::from_secs(60);
/// The time limit for a fetch or a push. A pre-push hook may run a whole test suite.
const TRANSFER_TIMEOUT: Duration = Duration::from_secs(30 * 60);

/// Variables that would point git at another repository, as they do inside a git hook.
const REPOSITORY_VARIABLES: [&str; 6] = [
    "GIT_DIR",
    "GIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_COMMON_DIR",
    "GIT_OBJECT_DIRECTORY",
    "GIT_NAMESPACE",
];

/// The user's own git repository, as the local side of fetches and pushes.
#[derive(Clone, Debug)]
pub struct LocalRepository {
    folder: PathBuf,
}

/// A commit, as a list shows it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CommitSummary {
    pub id: String,
    /// The author, as `Name <address>`.
    pub author: String,
    pub subject: String,
}

/// Whether a push runs the user's pre-push hook.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PrePushHook {
    Run,
    /// Passes `--no-verify`, for a caller that has run the hook itself. Git LFS uploads its files
    /// in that hook, so they aren't uploaded either.
    Skip,
}

/// The result of a push that succeeded.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Pushed {
    /// The branch was at that commit already.
    pub was_up_to_date: bool,
    /// The web address that the server printed, which is usually where to open a request.
    pub address: Option<String>,
}

impl LocalRepository {
    /// The repository that contains `folder`. Nothing is checked until it is used.
    pub fn new(folder: &Path) -> Self {
        Self { folder: folder.to_owned() }
    }

    /// The branch that is checked out, or `None` if `HEAD` is detached.
    pub fn current_branch(&self) -> Option<String> {
        let name = self.query(&["symbolic-ref", "--quiet", "HEAD"]).ok()?;
        name.strip_prefix("refs/heads/").map(str::to_owned)
    }

    /// The id of a local branch's tip, or `None` if there is no such branch.
    pub fn branch_tip(&self, branch: &str) -> Option<String> {
        self.query(&["show-ref", "--verify", "--hash", &self.branch_ref(branch).ok()?]).ok()
    }

    /// The URL that a push to the remote goes to.
    pub fn push_url(&self, remote: &Remote) -> Result<String> {
        self.query(&["remote", "get-url", "--push", "--", &remote.name])
    }

    /// Fetches a branch and returns the id of its tip, or `None` if the remote has no such branch.
    pub fn fetch_branch(&self, remote: &Remote, branch: &str) -> Result<Option<String>> {
        self.fetch_ref(remote, &self.branch_ref(branch)?)
    }

    /// Fetches the commits of a GitHub pull request, also from a fork, and returns its head.
    pub fn fetch_pull_request(&self, remote: &Remote, number: u32) -> Result<String> {
        let what = format!("the head of pull request #{number} on {}", remote.name);
        self.fetch_ref(remote, &format!("refs/pull/{number}/head"))?.ok_or(Error::NotFound { what })
    }

    /// Fetches one commit by its full id, unless it is here already.
    pub fn fetch_commit(&self, remote: &Remote, commit: &str) -> Result<()> {
        self.fetch(remote, commit_id(commit)?)
    }

    fn fetch_ref(&self, remote: &Remote, name: &str) -> Result<Option<String>> {
        let listing = self.list_remote(remote, &[name])?;
        let Some(tip) = tip_in(&listing, name) else { return Ok(None) };
        self.fetch(remote, name)?;
        // If the branch was rewritten since it was listed, the fetch brought other commits.
        if self.query(&["cat-file", "-e", commit_id(tip)?]).is_err() {
            self.fetch_commit(remote, tip)?;
        }
        Ok(Some(tip.to_owned()))
    }

    fn fetch(&self, remote: &Remote, source: &str) -> Result<()> {
        // The empty `--refmap` keeps git from moving a remote-tracking branch, on which the user's
        // own `push --force-with-lease` relies.
        let mut git = self.git(&["fetch", "--quiet", "--refmap=", "--no-write-fetch-head"]);
        git.args(["--no-tags", "--no-prune", "--no-auto-gc", "--recurse-submodules=no"]);
        git.args(["--", &remote.fetch_from, source]);
        succeeded(remote, process::run(git, b"", TRANSFER_TIMEOUT)?).map(drop)
    }

    fn list_remote(&self, remote: &Remote, refs: &[&str]) -> Result<String> {
        let mut git = self.git(&["ls-remote", "--symref", "--", &remote.fetch_from]);
        git.args(refs);
        succeeded(remote, process::run(git, b"", QUERY_TIMEOUT)?)
    }

    /// Lists the commits that `commit` has and none of the `published` commits has, oldest first.
    ///
    /// With the tips from [`Self::fetch_branch`] of the base branch and of the request's branch,
    /// these are the commits that a push would add to the request, whoever made them.
    pub fn commits_to_push(&self, commit: &str, published: &[&str]) -> Result<Vec<CommitSummary>> {
        let format = "--format=%H%x00%an <%ae>%x00%s";
        let mut args = vec!["rev-list", "--reverse", "--topo-order", "--no-commit-header", format];
        args.extend(["--encoding=UTF-8", commit_id(commit)?, "--not"]);
        for tip in published {
            args.push(commit_id(tip)?);
        }
        args.push("--");
        let read = |line: &str| {
            let mut fields = line.splitn(3, '\0').map(str::to_owned);
            Some(CommitSummary {
                id: fields.next()?,
                author: fields.next()?,
                subject: fields.next()?,
            })
        };
        Ok(self.query(&args)?.lines().filter_map(read).collect())
    }

    /// The changes of the commits that [`Self::commits_to_push`] lists. Of a merge, it has only the
    /// lines that were resolved.
    pub fn patch_to_push(&self, commit: &str, published: &[&str]) -> Result<String> {
        let mut args = vec!["log", "--reverse", "--topo-order", "--cc", "--format=%n%h %s"];
        args.extend(["--no-color", "--no-ext-diff", "--no-textconv", "--no-show-signature"]);
        args.extend([commit_id(commit)?, "--not"]);
        for tip in published {
            args.push(commit_id(tip)?);
        }
        args.push("--");
        self.query(&args)
    }

    /// Whether `commit` is `tip` or one of its ancestors.
    pub fn is_in_history(&self, commit: &str, tip: &str) -> bool {
        self.merge_base(commit, tip).is_ok_and(|base| base.as_deref() == Some(commit))
    }

    /// The files that conflict in a merge of two commits.
    pub fn conflicts(&self, one: &str, other: &str) -> Result<Vec<String>> {
        let mut git =
            self.git(&["merge-tree", "--write-tree", "--name-only", "--no-messages", "-z"]);
        git.args([commit_id(one)?, commit_id(other)?]);
        let output = process::run(git, b"", QUERY_TIMEOUT)?;
        // The first field is the merged tree.
        let files = output.stdout.split('\0').skip(1).filter(|file| !file.is_empty());
        Ok(files.map(str::to_owned).collect())
    }

    /// The best common ancestor of two commits, or `None` if they share no history here.
    pub fn merge_base(&self, one: &str, other: &str) -> Result<Option<String>> {
        let git = self.git(&["merge-base", commit_id(one)?, commit_id(other)?]);
        let output = process::run(git, b"", QUERY_TIMEOUT)?;
        match output.status.code() {
            Some(0) => Ok(Some(output.stdout.trim().to_owned())),
            Some(1) => Ok(None),
            _ => Err(output.failure()),
        }
    }

    /// Pushes `commit`, given by its id, to a branch of the remote. The branch is created or
    /// fast-forwarded, and anything else is [`Error::PushRejected`].
    pub fn push(
        &self,
        remote: &Remote,
        commit: &str,
        branch: &str,
        hook: PrePushHook,
    ) -> Result<Pushed> {
        let refspec = format!("{}:{}", commit_id(commit)?, self.branch_ref(branch)?);
        let mut git = self.git(&["push", "--porcelain", "--no-follow-tags"]);
        git.args((hook == PrePushHook::Skip).then_some("--no-verify"));
        git.args(["--recurse-submodules=no", "--", &remote.name, &refspec]);
        let output = process::run(git, b"", TRANSFER_TIMEOUT)?;
        if !output.status.success() {
            return Err(failure::of_push(remote, branch, &refspec, &output));
        }
        let from_server = output.stderr.lines().filter_map(|line| line.strip_prefix("remote:"));
        let is_address = |word: &&str| {
            (word.starts_with("https://") || word.starts_with("http://"))
                && !word.contains(char::is_control)
        };
        let address = from_server.flat_map(str::split_whitespace).find(is_address);
        Ok(Pushed {
            was_up_to_date: output.stdout.contains(&format!("=\t{refspec}\t")),
            address: address.map(str::to_owned),
        })
    }

    /// The full name of a branch, after checking that it can't be read as a pattern or a refspec.
    fn branch_ref(&self, branch: &str) -> Result<String> {
        let name = format!("refs/heads/{branch}");
        let check = process::run(self.git(&["check-ref-format", &name]), b"", QUERY_TIMEOUT)?;
        if check.status.success() {
            Ok(name)
        } else {
            Err(Error::InvalidName { kind: "branch name", name: branch.to_owned() })
        }
    }

    /// Runs a local command, and returns its output without the last line end.
    fn query(&self, args: &[&str]) -> Result<String> {
        let output = process::run(self.git(args), b"", QUERY_TIMEOUT)?;
        if output.status.success() {
            Ok(output.stdout.trim_end_matches('\n').to_owned())
        } else {
            Err(output.failure())
        }
    }

    fn git(&self, args: &[&str]) -> Command {
        let mut git = Command::new("git");
        for name in REPOSITORY_VARIABLES {
            git.env_remove(name);
        }
        // Failures are recognized by their English messages. `LANGUAGE` selects those, and leaves
        // the locale's encoding as it is for the user's hooks.
        git.envs([("LANGUAGE", "en"), ("GIT_TERMINAL_PROMPT", "0"), ("GCM_INTERACTIVE", "never")]);
        git.env("SSH_ASKPASS_REQUIRE", "never").current_dir(&self.folder).args(args);
        git
    }
}

/// Returns the output of a command that contacted `remote`, or the cause of its failure.
fn succeeded(remote: &Remote, output: Output) -> Result<String> {
    if output.status.success() {
        Ok(output.stdout)
    } else {
        Err(failure::of_contact(remote, &output))
    }
}

/// Finds a ref's commit in the output of `git ls-remote`, which also lists refs that only end in
/// that name.
fn tip_in<'a>(listing: &'a str, name: &str) -> Option<&'a str> {
    let mut refs = listing.lines().filter_map(|line| line.split_once('\t'));
    refs.find(|(id, found)| *found == name && !id.starts_with("ref:")).map(|(id, _)| id)
}

/// Checks that `id` is hexadecimal, so that git can't take it for an option or a forced refspec.
pub(super) fn commit_id(id: &str) -> Result<&str> {
    if !id.is_empty() && id.chars().all(|c| c.is_ascii_hexdigit()) {
        Ok(id)
    } else {
        Err(Error::InvalidName { kind: "commit id", name: id.to_owned() })
    }
}

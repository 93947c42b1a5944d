//! The `.git` that an agent finds in its worktree.
//!
//! This `.git` is a throwaway repository that reads the private repository's objects, and has the
//! user's history and refs. This module never reads its index, settings or refs to make a commit,
//! so an agent may change it freely.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::ffi::OsStrExt as _;
use std::path::{Path, PathBuf};

use super::Worktree;
use super::slot::{Lease, Slot};
use crate::paths::copy_file;
use crate::turn::Commit;
use crate::workspace::disk;
use crate::workspace::error::{PathContext, Result};
use crate::workspace::git::{EMAIL, Git, NAME};
use crate::workspace::repo::{RAW_BYTES_ATTRIBUTES, refs_of};

/// The length of a commit id in a repository that uses SHA-256.
const SHA256_HEX_DIGITS: usize = 64;

/// The branch that a worktree is on, so that an agent's commits move none of the user's branches.
const BRANCH: &str = "refs/heads/harness-work";

impl Worktree {
    /// Writes a file into the worktree's `.git`. It is no part of any commit, and is gone with the
    /// next lease.
    pub fn write_git_file(&self, name: &str, contents: &[u8]) -> Result<()> {
        let file = self.root().join(".git").join(name);
        disk::make_parent(&file)?;
        fs::write(&file, contents).at(&file)
    }
}

impl Slot {
    /// Replaces the worktree's `.git` by one that is on `commit`, with nothing to commit.
    pub fn create_dot_git(&self, commit: &Commit) -> Result<()> {
        let dot_git = self.index.folder.join(".git");
        disk::remove(&dot_git)?;
        let write = |name: &str, contents: &[u8]| {
            let file = dot_git.join(name);
            disk::make_parent(&file)?;
            fs::write(&file, contents).at(&file)
        };
        let origin = self.repo.origin(commit)?;
        let users = self.repo.project.common_dir.as_ref().filter(|dir| dir.exists());
        let history = users.zip(origin.head.filter(|head| head.len() == commit.0.len()));

        let mut alternates = vec![self.repo.dir.join("git/objects")];
        alternates.extend(history.iter().map(|(dir, _)| dir.join("objects")));
        fs::create_dir_all(self.objects_mount_point()).at(&self.objects_mount_point())?;
        alternates.push(self.objects_mount_point());
        let alternates: Vec<_> =
            alternates.iter().map(|path| path.as_os_str().as_bytes()).collect();
        write("objects/info/alternates", &alternates.join(&b'\n'))?;
        write("HEAD", format!("ref: {BRANCH}\n").as_bytes())?;
        write(BRANCH, format!("{commit}\n").as_bytes())?;
        write("config", config(commit).as_bytes())?;
        write("info/attributes", RAW_BYTES_ATTRIBUTES.as_bytes())?;
        fs::create_dir(dot_git.join("hooks")).at(&dot_git)?;
        self.write_excludes()?;

        // The copy keeps the index's modification time, by which git decides which entries it can
        // trust.
        copy_file(&self.index.file, &dot_git.join("index")).at(&self.index.file)?;

        let refs = if history.is_some() { self.repo.project.packed_refs()? } else { Vec::new() };
        write("packed-refs", &refs)?;
        fs::write(self.saved_refs_file(), refs).at(&self.saved_refs_file())?;
        if let Some((users, head)) = history {
            if let Ok(shallow) = fs::read(users.join("shallow")) {
                write("shallow", &shallow)?;
            }
            // If the user has pruned that commit, the log simply begins at the snapshot.
            let git = Git::private(&dot_git).with_config("core.fsync", "none");
            let _ = join_history(&git, commit, &origin.snapshot, &head);
        }
        Ok(())
    }

    /// Has the worktree's git ignore what the user's does, the copies and the set-up's output.
    pub fn write_excludes(&self) -> Result<()> {
        self.write_excludes_with(&[])
    }

    /// Like [`Slot::write_excludes`], and has git ignore the `added` files too.
    pub fn write_excludes_with(&self, added: &[String]) -> Result<()> {
        let root = &self.index.folder;
        let file = Path::new(".git/info/exclude");
        // The set-up may have put a link in the place of a folder.
        if disk::non_folder_above(root, file).is_some() {
            return Ok(());
        }
        let mut excludes = fs::read(self.repo.excludes_file()).at(&self.repo.excludes_file())?;
        let untracked = self.record.copied.iter().chain(self.record.setup_output.untracked());
        for path in untracked.chain(added) {
            excludes.extend(format!("/{}\n", globset::escape(path)).bytes());
        }
        // The sandbox links or mounts the run's shared folders at these paths.
        let project = globset::escape(
            &Path::new("/").join(&self.repo.project.prefix).join("").to_string_lossy(),
        );
        let shared_folders =
            format!("{project}.harness/blackboard\n{project}.agents/*\n!{project}.agents/skills\n");
        excludes.extend(shared_folders.bytes());
        let file = root.join(file);
        disk::remove(&file)?;
        disk::make_parent(&file)?;
        fs::write(&file, excludes).at(&file)
    }

    /// The file with a copy of the refs that the worktree's git was given, which the agent can't
    /// change.
    fn saved_refs_file(&self) -> PathBuf {
        self.repo.slot_folder(self.number).join("refs")
    }

    /// Returns the object ids of the user's refs, as the worktree's git was given them.
    pub fn user_ref_ids(&self) -> Vec<String> {
        let refs = fs::read(self.saved_refs_file()).unwrap_or_default();
        let refs = crate::text::decode(&refs);
        refs.lines().filter_map(|line| line.split(' ').next()).map(str::to_owned).collect()
    }

    /// Saves in the private repository what an agent stashed, or committed outside the history of
    /// its final HEAD. Call it before the worktree's `.git` is replaced.
    ///
    /// The agent may have left that repository in any state, so a failure here stops nothing.
    pub fn rescue_agents_commits(&self, lease: &Lease) {
        let dot_git = self.index.folder.join(".git");
        if dot_git.join("logs").exists() {
            let _ = self.import_agent_commits(&Git::private(&dot_git), lease);
        }
    }

    fn import_agent_commits(&self, agent_git: &Git, lease: &Lease) -> Result<()> {
        let agent_git =
            agent_git.clone().with_env("GIT_NO_LAZY_FETCH", "1").with_env("GIT_ALLOW_PROTOCOL", "");
        let list =
            agent_git.command(["rev-list", "--reflog", "--branches", "--tags", "--ignore-missing"]);
        let list = list.args(["--no-commit-header", "--format=%H %T %s", "--max-count=100"]);
        let users: String = self.user_ref_ids().iter().map(|tip| format!("^{tip}\n")).collect();
        let list = list.args(["--stdin", "--not", &lease.start.0, "HEAD", "--"]);
        let commits = list.input(users).text()?;
        let amended = amended_commits(&agent_git);
        let commits: Vec<_> = commits
            .lines()
            .filter_map(|line| line.split_once(' '))
            .filter(|(commit, _)| !amended.contains(*commit))
            .map(|(_, rest)| rest.split_once(' ').unwrap_or((rest, "")))
            .collect();
        if commits.is_empty() {
            return Ok(());
        }
        let mut wanted = format!("^{}^{{tree}}\n", lease.start);
        wanted.extend(commits.iter().map(|(tree, _)| format!("{tree}\n")));
        let pack = agent_git
            .command(["pack-objects", "--revs", "--stdout", "--quiet"])
            .input(wanted)
            .bytes()?;
        let ours = &self.repo.git;
        ours.command(["unpack-objects", "-q"]).input(pack).run()?;
        for (tree, subject) in commits {
            let commit = ours.commit(tree, &[&lease.start.0], subject)?;
            ours.command([
                "update-ref",
                &format!("{}/aside/{commit}", refs_of(&lease.owner)),
                &commit,
            ])
            .run()?;
        }
        Ok(())
    }
}

/// Grafts the run's history onto the user's commit `head`, so that `git log` shows both. A snapshot
/// with no uncommitted work in it is left out.
fn join_history(git: &Git, commit: &Commit, snapshot: &str, head: &str) -> Result<()> {
    let trees = git
        .command(["rev-parse", &format!("{snapshot}^{{tree}}"), &format!("{head}^{{tree}}")])
        .text()?;
    if trees.split_once('\n').is_none_or(|(ours, users)| ours != users) {
        return git.command(["replace", "--graft", snapshot, head]).run();
    }
    if commit.0 == snapshot {
        return git
            .command(["-c", "core.logAllRefUpdates=false", "update-ref", BRANCH, head])
            .run();
    }
    let commits =
        git.command(["rev-list", "--parents", &commit.0, "--not", snapshot, "--"]).text()?;
    for line in commits.lines().filter(|line| line.contains(snapshot)) {
        git.command(["replace", "--graft"]).args(line.replace(snapshot, head).split(' ')).run()?;
    }
    Ok(())
}

/// The commits that the agent replaced with `git commit --amend`. They are drafts, not lost work.
fn amended_commits(agent_git: &Git) -> BTreeSet<String> {
    let reflog =
        agent_git.command(["log", "--walk-reflogs", "--no-show-signature", "--format=%H %gs"]);
    let reflog = reflog.args(["HEAD", "--"]).text().unwrap_or_default();
    // The newest entry comes first, so the one after an amend is the commit that it replaced.
    let entries: Vec<_> = reflog.lines().filter_map(|line| line.split_once(' ')).collect();
    let amends = entries.windows(2).filter(|pair| pair[0].1.starts_with("commit (amend)"));
    amends.map(|pair| pair[1].0.to_owned()).collect()
}

/// The start of the config file of a repository whose ids are as long as that of `commit`.
pub fn repository_format(commit: &Commit) -> &'static str {
    match commit.0.len() {
        SHA256_HEX_DIGITS => {
            "[core]\nrepositoryFormatVersion = 1\n[extensions]\nobjectFormat = sha256"
        }
        _ => "[core]\nrepositoryFormatVersion = 0",
    }
}

fn config(commit: &Commit) -> String {
    let format = repository_format(commit);
    format!(
        "{format}\n[core]\nbare = false\nlogAllRefUpdates = true\nautocrlf = false\nfsmonitor = false\n\
         precomposeUnicode = true\n[user]\nname = {NAME}\nemail = {EMAIL}\n\
         [commit]\ngpgSign = false\n[tag]\ngpgSign = false\n[gc]\nauto = 0\n[maintenance]\nauto = false\n"
    )
}

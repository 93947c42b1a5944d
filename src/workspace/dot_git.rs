//! The `.git` that an agent finds in its worktree.
//!
//! It is a throwaway repository that borrows our objects and the user's history. Nothing of ours reads its index,
//! settings or refs to make a commit, so an agent may do to it what it likes.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::os::unix::ffi::OsStrExt as _;

use super::disk;
use super::error::{At, Result};
use super::git::{EMAIL, Git, NAME};
use super::repo::{RAW_BYTES, refs_of};
use super::slot::{Slot, Tenant};
use crate::turn::Commit;

impl Slot {
    /// Replaces the worktree's `.git` by one that is on `commit`, with nothing to commit.
    pub fn plant_dot_git(&self, commit: &Commit) -> Result<()> {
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

        let mut lenders = vec![self.repo.home.join("git/objects")];
        lenders.extend(history.iter().map(|(dir, _)| dir.join("objects")));
        fs::create_dir_all(self.borrowed_objects()).at(&self.borrowed_objects())?;
        lenders.push(self.borrowed_objects());
        let lenders: Vec<_> = lenders.iter().map(|path| path.as_os_str().as_bytes()).collect();
        write("objects/info/alternates", &lenders.join(&b'\n'))?;
        write("HEAD", b"ref: refs/heads/work\n")?;
        write("refs/heads/work", format!("{commit}\n").as_bytes())?;
        write("config", config(commit).as_bytes())?;
        write("info/attributes", RAW_BYTES.as_bytes())?;
        let mut excludes = fs::read(self.repo.excludes()).at(&self.repo.excludes())?;
        excludes.extend(
            self.record
                .copied
                .iter()
                .flat_map(|path| format!("/{}\n", globset::escape(path)).into_bytes()),
        );
        write("info/exclude", &excludes)?;

        // Git judges by the index's own time which entries it can trust.
        let (ours, theirs) = (&self.index.file, dot_git.join("index"));
        fs::copy(ours, &theirs)
            .and_then(|_| File::open(&theirs)?.set_modified(ours.metadata()?.modified()?))
            .at(ours)?;

        if let Some((users, head)) = history {
            if let Ok(shallow) = fs::read(users.join("shallow")) {
                write("shallow", &shallow)?;
            }
            // If the user has pruned that commit, the log simply begins at the snapshot.
            let git = Git::private(&dot_git).set("core.fsync", "none");
            let _ = git.call(["replace", "--graft", &origin.snapshot, &head]).run();
        }
        Ok(())
    }

    /// Keeps the files of what an agent stashed, or committed outside the history of its final HEAD,
    /// since its `.git` is about to go.
    ///
    /// The agent may have left that repository in any state, so a failure here stops nothing.
    pub fn rescue_agents_commits(&self, tenant: &Tenant) {
        let dot_git = self.index.folder.join(".git");
        if dot_git.join("logs").exists() {
            let _ = self.import(&Git::private(&dot_git), tenant);
        }
    }

    fn import(&self, agents: &Git, tenant: &Tenant) -> Result<()> {
        let agents = agents.clone().with("GIT_NO_LAZY_FETCH", "1").with("GIT_ALLOW_PROTOCOL", "");
        let list =
            agents.call(["rev-list", "--reflog", "--branches", "--tags", "--ignore-missing"]);
        let list = list.args(["--no-commit-header", "--format=%H %T %s", "--max-count=100"]);
        let commits = list.args(["--not", &tenant.start.0, "HEAD", "--"]).line()?;
        let amended = amended_commits(&agents);
        let commits: Vec<_> = commits
            .lines()
            .filter_map(|line| line.split_once(' '))
            .filter(|(commit, _)| !amended.contains(*commit))
            .map(|(_, rest)| rest.split_once(' ').unwrap_or((rest, "")))
            .collect();
        if commits.is_empty() {
            return Ok(());
        }
        let mut wanted = format!("^{}^{{tree}}\n", tenant.start);
        wanted.extend(commits.iter().map(|(tree, _)| format!("{tree}\n")));
        let pack =
            agents.call(["pack-objects", "--revs", "--stdout", "--quiet"]).input(wanted).bytes()?;
        let ours = &self.repo.git;
        ours.call(["unpack-objects", "-q"]).input(pack).run()?;
        for (tree, subject) in commits {
            let commit = ours.commit(tree, &[&tenant.start.0], subject)?;
            ours.call([
                "update-ref",
                &format!("{}/aside/{commit}", refs_of(&tenant.owner)),
                &commit,
            ])
            .run()?;
        }
        Ok(())
    }
}

/// The commits that the agent replaced with `git commit --amend`. They are drafts, not lost work.
fn amended_commits(agents: &Git) -> BTreeSet<String> {
    let reflog = agents.call(["log", "--walk-reflogs", "--no-show-signature", "--format=%H %gs"]);
    let reflog = reflog.args(["HEAD", "--"]).line().unwrap_or_default();
    // The newest entry comes first, so the one after an amend is the commit that it replaced.
    let entries: Vec<_> = reflog.lines().filter_map(|line| line.split_once(' ')).collect();
    let amends = entries.windows(2).filter(|pair| pair[0].1.starts_with("commit (amend)"));
    amends.map(|pair| pair[1].0.to_owned()).collect()
}

fn config(commit: &Commit) -> String {
    let format = match commit.0.len() {
        64 => "[core]\nrepositoryFormatVersion = 1\n[extensions]\nobjectFormat = sha256",
        _ => "[core]\nrepositoryFormatVersion = 0",
    };
    format!(
        "{format}\n[core]\nbare = false\nlogAllRefUpdates = true\nautocrlf = false\nfsmonitor = false\n\
         hooksPath = /dev/null\nprecomposeUnicode = true\n[user]\nname = {NAME}\nemail = {EMAIL}\n\
         [commit]\ngpgSign = false\n[tag]\ngpgSign = false\n[gc]\nauto = 0\n[maintenance]\nauto = false\n"
    )
}

//! Leases worktrees: checks out a commit in one, commits its changes, and recovers them after a
//! crash.

pub(super) mod cleanup;
pub(super) mod copy;
pub(super) mod dot_git;
mod editable_installs;
mod environment;
pub(super) mod filtered_history;
pub(super) mod folders;
mod in_progress;
mod prewarm;
pub(super) mod setup_output;
mod siblings;
pub(super) mod slot;
pub(super) mod try_edits;
pub(super) mod unrecorded;

use std::collections::BTreeSet;
use std::net::{Ipv4Addr, TcpListener};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::{env, fmt, fs};

use jiff::Timestamp;
use sha2::{Digest as _, Sha256};

use self::cleanup::{CleanupMode, DependencyFingerprints};
use self::filtered_history::UnreadableFiles;
use self::folders::WorktreeFolders;
use self::setup_output::LockfileChanges;
use self::slot::{Lease, SetupRecord, Slot, SlotPurpose};
use super::error::{Error, PathContext, Result};
use super::repo::{Repo, SavedCommit};
use super::{disk, git};
use crate::environment::Variable;
use crate::turn::Commit;

/// How many paths one `git ls-tree` is given, to stay within the system's limit on arguments.
const PATHS_PER_LISTING: usize = 500;

/// Pathspecs of the files that decide what the set-up installs.
const SETUP_INPUTS: [&str; 9] = [
    "*.lock",
    "*.lockb",
    "*-lock.json",
    "*-lock.yaml",
    "*npm-shrinkwrap.json",
    "*go.sum",
    "*requirements*.txt",
    "*package.json",
    "*pyproject.toml",
];

/// A leased worktree. Dropping it frees the slot, and uncommitted work is rescued before the slot
/// is reused.
pub struct Worktree {
    root: PathBuf,
    cwd: PathBuf,
    number: u32,
    env: Vec<Variable>,
    /// The objects of a filtered history, if the worktree's git uses one to keep files from
    /// commands.
    filtered_objects: Option<PathBuf>,
    slot: Mutex<Slot>,
}

impl Repo {
    /// Leases a worktree that holds `commit`: the preferred slot if it is free, else the lowest
    /// free one.
    pub fn lease_worktree(
        &self,
        commit: &Commit,
        owner: &str,
        prefer: Option<u32>,
    ) -> Result<Worktree> {
        self.lease(commit, owner, prefer, SlotPurpose::Work)
    }

    /// Leases a worktree in which no agent has worked, so that no ignored file of theirs can affect
    /// a check.
    pub fn lease_check_worktree(&self, commit: &Commit, owner: &str) -> Result<Worktree> {
        self.lease(commit, owner, None, SlotPurpose::Checks)
    }

    /// Leases a worktree for the operator's `try`, in which neither agents nor checks have left an
    /// ignored file.
    pub fn lease_try_worktree(&self, commit: &Commit, owner: &str) -> Result<Worktree> {
        self.recover(owner)?;
        self.lease(commit, owner, None, SlotPurpose::Try)
    }

    fn lease(
        &self,
        commit: &Commit,
        owner: &str,
        prefer: Option<u32>,
        purpose: SlotPurpose,
    ) -> Result<Worktree> {
        let _objects_lock = self.lock_objects()?;
        self.pin(commit, owner)?;
        let find_copies = || self.copies.find(&self.project, &self.excludes_file());
        let (copies, slot) =
            disk::in_parallel(find_copies, || self.prepare_slot(commit, prefer, purpose));
        Worktree::new(slot?.assign(owner, commit, copies)?)
    }

    /// Finds or makes a free slot, and checks out `commit` in it. Its ignored files stay.
    pub(super) fn prepare_slot(
        &self,
        commit: &Commit,
        prefer: Option<u32>,
        purpose: SlotPurpose,
    ) -> Result<Slot> {
        let known = self.slots()?;
        let prefer = prefer.filter(|number| known.contains(number));
        for number in
            prefer.into_iter().chain((1..u32::MAX).filter(|&number| Some(number) != prefer))
        {
            let vacant = self.with_slot(number, |mut slot| {
                if slot.record.is_reserved()
                    || *slot.record.purpose.get_or_insert(purpose) != purpose
                {
                    Ok(None)
                } else {
                    slot.end_lease().map(|current| Some((slot, current)))
                }
            });
            match vacant.and_then(|vacant| {
                vacant.map(|(slot, current)| slot.switch(current, commit)).transpose()
            }) {
                Ok(Some(slot)) => return Ok(slot),
                Err(error) if !known.contains(&number) => return Err(error),
                // A slot that can't be saved or cleared, for example because of an unreadable file,
                // is left as it is.
                Ok(None) | Err(_) => {}
            }
        }
        Err(Error::Refused("every worktree is taken. Run `harness-tui gc`".to_owned()))
    }

    /// Returns the work of the owner's last lease, committed or not, if that lease has ended and
    /// changed anything.
    ///
    /// `files` counts from the commit that was checked out. A reserved slot is left to `reclaim`.
    pub fn recover(&self, owner: &str) -> Result<Option<SavedCommit>> {
        let _objects_lock = self.lock_objects()?;
        for number in self.slots_of(owner)? {
            self.with_slot(number, |mut slot| {
                if slot.record.is_owned_by(owner) && !slot.record.is_reserved() {
                    slot.end_lease()
                } else {
                    Ok(None)
                }
            })?;
        }
        let Some(lease) = self.past_lease(owner)? else { return Ok(None) };
        let files = self.changed_files(&lease.start.0, &lease.head.0)?;
        Ok((!files.is_empty()).then_some(SavedCommit { commit: lease.head, files }))
    }

    /// Leases again the worktree that the owner reserved, with its contents untouched.
    pub fn reclaim(&self, owner: &str) -> Result<Option<Worktree>> {
        for number in self.slots_of(owner)? {
            let if_reserved = |slot: Slot| {
                let is_reserved = slot.record.is_owned_by(owner) && slot.record.is_reserved();
                Ok(is_reserved.then_some(slot))
            };
            if let Some(mut slot) = self.with_slot(number, if_reserved)? {
                slot.update_lease(|lease| lease.is_reserved = false)?;
                return Worktree::new(slot).map(Some);
            }
        }
        Ok(None)
    }

    fn slots_of(&self, owner: &str) -> Result<Vec<u32>> {
        let mut numbers = self.slots()?;
        numbers.retain(|&number| {
            self.slot_record(number).is_ok_and(|record| record.is_owned_by(owner))
        });
        Ok(numbers)
    }
}

impl Slot {
    fn switch(self, current: Option<Commit>, commit: &Commit) -> Result<Self> {
        if !self.index.folder.exists() && self.record.purpose != Some(SlotPurpose::Try) {
            self.inherit_build_output()?;
        }
        fs::create_dir_all(&self.index.folder).at(&self.index.folder)?;
        self.index.switch(
            current.as_ref().map(|current| current.0.as_str()),
            &commit.0,
            |path| self.is_work(path),
        )?;
        Ok(self)
    }

    /// Adds the `copy` files and a `.git` to a worktree that holds `commit`, and leases it to
    /// `owner`.
    fn assign(
        mut self,
        owner: &str,
        commit: &Commit,
        mut copies: BTreeSet<PathBuf>,
    ) -> Result<Self> {
        let repo = &self.repo;
        let root = &self.index.folder;
        let mut withdrawn: BTreeSet<_> = self.record.copied.iter().map(PathBuf::from).collect();
        withdrawn.retain(|path| !copies.contains(path));
        // A file that the commit tracks is never copied, even if a glob matches it.
        let candidates: Vec<_> = copies.union(&withdrawn).cloned().collect();
        for batch in candidates.chunks(PATHS_PER_LISTING) {
            let list = repo.git.command(["ls-tree", "-z", "--name-only", &commit.0, "--"]);
            for tracked in list.args(batch.iter().map(git::literal)).paths()? {
                copies.remove(&tracked);
                withdrawn.remove(&tracked);
            }
        }
        withdrawn.iter().try_for_each(|path| disk::remove_with_empty_parents(root, path))?;
        copies.iter().try_for_each(|path| copy::refresh(&repo.copies, repo.top(), root, path))?;

        // A lease that starts from recovered work keeps the earlier lease's start, so that all of
        // the work is recovered after a second crash.
        let continued = repo.past_lease(owner)?.filter(|past| past.head == *commit);
        let start = continued.map_or_else(|| commit.clone(), |past| past.start);
        self.record.copied = git::display_paths(copies);
        self.create_dot_git(commit)?;
        self.link_siblings();
        self.record.lease = Some(Lease {
            owner: owner.to_owned(),
            since: Timestamp::now(),
            start,
            head: commit.clone(),
            is_reserved: false,
            ended_clean: None,
        });
        self.save_record()?;
        Ok(self)
    }

    /// The variables for commands in the worktree, with a port that is free now.
    pub fn variables(&self) -> Vec<Variable> {
        let inherited = env::vars_os()
            .filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
        let mut env =
            environment::redirect(&inherited.collect(), &self.repo.project, &self.index.folder);
        let mut set = |name: &str, value: String| {
            env.retain(|(known, _)| known != name);
            env.push((name.to_owned(), Some(value)));
        };
        set("HARNESS_SLOT", self.number.to_string());
        set("HARNESS_CHECKOUT", self.repo.project.folder().display().to_string());
        set("COMPOSE_PROJECT_NAME", self.compose_project_name());
        set("PWD", self.repo.project.folder_in(&self.index.folder).display().to_string());
        // If the agent deletes its `.git`, git must not find a repository further up.
        set("GIT_CEILING_DIRECTORIES", self.repo.slot_folder(self.number).display().to_string());
        // If this process can't listen on a port, no command can either.
        if let Ok(address) =
            TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).and_then(|listener| listener.local_addr())
        {
            set("HARNESS_PORT", address.port().to_string());
        }
        env
    }

    /// Returns a Docker Compose project name for this slot. Compose's default is the folder's name,
    /// with which a worktree would share the user's own containers.
    fn compose_project_name(&self) -> String {
        let project = Sha256::digest(self.repo.dir.as_os_str().as_encoded_bytes());
        format!("harness-{}-{}", hex::encode(&project[..4]), self.number)
    }

    fn update_lease(&mut self, change: impl FnOnce(&mut Lease)) -> Result<()> {
        if let Some(lease) = &mut self.record.lease {
            change(lease);
        }
        self.save_record()
    }

    fn setup_digest(&self, command: &str) -> Result<String> {
        let lockfiles = self
            .index
            .git
            .command(["ls-files", "-z", "--stage", "--"])
            .args(SETUP_INPUTS)
            .bytes()?;
        Ok(hex::encode(Sha256::new().chain_update(lockfiles).chain_update(command).finalize()))
    }
}

impl Worktree {
    fn new(slot: Slot) -> Result<Self> {
        let root = slot.index.folder.clone();
        let cwd = slot.repo.project.folder_in(&root);
        fs::create_dir_all(&cwd).at(&cwd)?;
        Ok(Self {
            root,
            cwd,
            number: slot.number,
            env: slot.variables(),
            filtered_objects: None,
            slot: Mutex::new(slot),
        })
    }

    /// Returns the root of the worktree.
    pub fn root(&self) -> &Path {
        &self.root
    }

    /// Returns the project's folder in the worktree.
    pub fn cwd(&self) -> &Path {
        &self.cwd
    }

    /// The slot's number, from 1.
    pub fn slot(&self) -> u32 {
        self.number
    }

    /// Returns the changes to the environment for commands that run here. They stay the same for
    /// the whole lease.
    pub fn env(&self) -> Vec<Variable> {
        self.env.clone()
    }

    /// Returns `PORT` with the value of `HARNESS_PORT`, for a server that must share the machine's
    /// ports.
    pub fn port_variable(&self) -> Option<Variable> {
        let (_, port) = self.env.iter().find(|(name, _)| name == "HARNESS_PORT")?;
        Some(("PORT".to_owned(), port.clone()))
    }

    pub fn folders(&self) -> WorktreeFolders {
        let usual = self.locked().folders();
        match self.filtered_objects.clone() {
            Some(objects) => {
                WorktreeFolders { git_objects: vec![objects], borrowed_objects: None, ..usual }
            }
            None => usual,
        }
    }

    /// Takes the contents of these files out of the history that the worktree's git sees. Call it
    /// before any command runs here, with the commit that was checked out.
    pub fn filter_history(
        &mut self,
        commit: &Commit,
        unreadable: &UnreadableFiles<'_>,
    ) -> Result<()> {
        let objects = self.locked().filter_history(commit, unreadable)?;
        self.filtered_objects = objects;
        Ok(())
    }

    /// Writes the ignore rules of the worktree's `.git`, with these files added to them.
    pub(super) fn write_excludes(&self, added: &[PathBuf]) -> Result<()> {
        self.locked().write_excludes_with(&git::display_paths(added))
    }

    /// Whether earlier commands have left any untracked file here.
    pub fn has_untracked_files(&self) -> Result<bool> {
        self.locked().has_untracked_files()
    }

    /// Removes everything that earlier commands wrote outside the commit, also from the package
    /// caches.
    pub fn remove_all_untracked(&self) -> Result<()> {
        let mut slot = self.locked();
        slot.record.setup = None;
        slot.undo_setup_changes()?;
        slot.save_record()?;
        slot.remove_all_untracked()?;
        fs::create_dir_all(&self.cwd).at(&self.cwd)
    }

    /// Removes the untracked files that earlier commands left, except caches and unchanged
    /// dependencies. The command `setup` must then run again.
    pub fn clean(&self, mode: CleanupMode, setup: Option<&str>) -> Result<()> {
        let mut slot = self.locked();
        let current = slot.record.lease.as_ref().map(|lease| {
            let run = lease.owner.split('/').next().unwrap_or_default();
            (run.to_owned(), lease.head.clone())
        });
        if mode == CleanupMode::UnlessSameCommit && slot.record.cleaned_for == current {
            return Ok(());
        }
        let digest = setup.map(|command| slot.setup_digest(command)).transpose()?;
        let installed =
            slot.record.setup.take().filter(|setup| Some(&setup.digest) == digest.as_ref());
        slot.record.cleaned_for = None;
        slot.undo_setup_changes()?;
        slot.save_record()?;
        slot.remove_untracked_except(
            &installed.map(|setup| setup.dependencies).unwrap_or_default(),
        )?;
        fs::create_dir_all(&self.cwd).at(&self.cwd)?;
        slot.record.cleaned_for = current;
        slot.save_record()
    }

    /// Identifies a set-up command together with the lockfiles as last checked out or committed.
    pub fn setup_digest(&self, command: &str) -> Result<String> {
        self.locked().setup_digest(command)
    }

    /// Whether `command` has yet to run here with the lockfiles as last checked out or committed.
    pub fn needs_setup(&self, command: &str) -> bool {
        let slot = self.locked();
        !slot.record.setup.as_ref().is_some_and(|setup| {
            slot.setup_digest(command).is_ok_and(|digest| digest == setup.digest)
                && setup.made.iter().all(|path| self.root.join(path).symlink_metadata().is_ok())
        })
    }

    /// Notes that the set-up has just run here, so that what it has left doesn't count as work.
    /// Nothing else may have changed a file since the last commit.
    pub fn record_setup_output(&self, lockfiles: LockfileChanges) -> Result<()> {
        let mut slot = self.locked();
        slot.copy_linked_files()?;
        slot.record.setup_output = slot.find_setup_output(lockfiles)?;
        slot.save_record()?;
        slot.write_excludes()
    }

    /// Notes that `command` has succeeded here.
    pub fn record_setup_success(&self, command: &str) -> Result<()> {
        let mut slot = self.locked();
        let made = slot.record.setup_output.untracked().cloned().collect();
        let is_for_checks = slot.record.purpose == Some(SlotPurpose::Checks);
        let dependencies =
            if is_for_checks { slot.dependencies()? } else { DependencyFingerprints::new() };
        slot.record.setup =
            Some(SetupRecord { digest: slot.setup_digest(command)?, made, dependencies });
        slot.save_record()
    }

    /// Makes these files part of the next commit even if they are ignored. Returns those that may
    /// not be committed.
    pub fn include<'a>(&self, paths: impl IntoIterator<Item = &'a Path>) -> Result<Vec<&'a Path>> {
        let slot = self.locked();
        let _objects_lock = slot.repo.lock_objects()?;
        let is_file = |path: &&Path| {
            path.is_relative()
                && disk::metadata_no_follow(&self.root, path).is_some_and(|found| found.is_file())
        };
        let (admitted, refused): (Vec<_>, _) =
            paths.into_iter().filter(is_file).partition(|path| slot.may_commit(path));
        slot.index.add(&admitted)?;
        Ok(refused)
    }

    /// Commits whatever changed since the checkout or the last call. If nothing did, it returns the
    /// previous commit.
    pub fn commit(&self, message: &str, ref_prefix: &str) -> Result<SavedCommit> {
        let mut slot = self.locked();
        let _objects_lock = slot.repo.lock_objects()?;
        let Some(head) = slot.record.lease.as_ref().map(|lease| lease.head.clone()) else {
            return Err(Error::Refused(format!(
                "the worktree {} is no longer leased",
                self.root.display()
            )));
        };
        let saved = slot.commit_changes(&head, message, ref_prefix)?;
        if saved.commit != head {
            slot.update_lease(|lease| lease.head = saved.commit.clone())?;
        }
        Ok(saved)
    }

    /// Notes that nothing will run here after the last commit, which saves a step that follows at
    /// once from searching for unfinished work.
    pub fn mark_fully_committed(&self) -> Result<()> {
        self.locked().update_lease(|lease| lease.ended_clean = Some(Timestamp::now()))
    }

    /// Releases the worktree, but reserves it unchanged for its owner until [`Repo::reclaim`], even
    /// across processes.
    pub fn reserve(self) -> Result<()> {
        self.locked().update_lease(|lease| lease.is_reserved = true)
    }

    fn locked(&self) -> MutexGuard<'_, Slot> {
        self.slot.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl fmt::Debug for Worktree {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Worktree").field("root", &self.root).finish_non_exhaustive()
    }
}

//! Migrates what format version 1 kept inside the project: its journal and its blackboards.
//!
//! The old journal is only read, and stays where it is. A hub of that version may still be writing
//! to it, so anything that it gains is migrated the next time that the project is opened.
//!
//! A journal can also arrive with a clone or a copy of a project. [`OldJournal::own_runs`] leaves
//! out the runs that weren't made in this folder by this user.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use rusqlite::types::Value;
use rusqlite::{Transaction, TransactionBehavior, params_from_iter};
use sha2::{Digest as _, Sha256};

use super::identity::{StoreNames, replace};
use crate::config::Locations;
use crate::paths::readable_entries;
use crate::store::private::private_folder;
use crate::store::record::blobs_in;
use crate::store::record::chain::Hash;
use crate::store::{Error, Journal, Layout, RecordFault, Result, RunId, Signer};

const JOURNAL: &str = ".harness/journal.db";
/// The file in a project's state folder that holds the old journal's size and time at its last
/// migration.
const MIGRATED: &str = "migrated-from-version-1";

/// The path of a lock file of version 1. `name` is a run's id, or `in-place` for the lock that a
/// run holds while it works in the project folder itself.
pub(in crate::store) fn lock_file(project: &Path, name: &str) -> PathBuf {
    project.join(".harness/locks").join(name)
}

/// Whether version 1 stored a repository or a memory under these names for a folder that has since
/// been replaced. It named both after the project's path alone.
pub(in crate::store) fn is_of_earlier_project(locations: &Locations, names: &StoreNames) -> bool {
    let memory = locations.state.join("memory").join(&names.memory).with_extension("db");
    let repositories =
        repositories(&locations.state).filter(|repository| is_named(repository, &names.repository));
    let last_use =
        repositories.chain([memory]).filter_map(|store| store.metadata().ok()?.modified().ok());
    let (Some(last_used), Some(folder_created)) =
        (last_use.max(), creation_time(&locations.project))
    else {
        return false;
    };
    // A folder that was restored from a backup was also created after the stores were last used. It
    // is the same project, which shows in that it still has its journal.
    last_used < folder_created && !locations.project.join(JOURNAL).exists()
}

impl Layout {
    /// Migrates the project's journal of version 1, if it has one that has changed since the last
    /// migration.
    pub(in crate::store) fn migrate(&mut self) -> Result<()> {
        let path = self.locations.project.join(JOURNAL);
        if self.harness().is_symlink()
            || !path.symlink_metadata().is_ok_and(|metadata| metadata.is_file())
        {
            return Ok(());
        }
        let version = |path: &Path| {
            path.metadata().ok().map(|metadata| (metadata.len(), metadata.modified().ok()))
        };
        let fingerprint =
            format!("{:?} {:?}", version(&path), version(&path.with_extension("db-wal")));
        let fingerprint_file = self.folder().join(MIGRATED);
        if fs::read_to_string(&fingerprint_file).is_ok_and(|migrated| migrated == fingerprint) {
            return Ok(());
        }

        let new = Journal::create(self)?;
        let lock = File::create(fingerprint_file.with_extension("lock"))
            .and_then(|file| file.lock().map(|()| file));
        let _one_at_a_time = lock.map_err(Error::file(&fingerprint_file))?;
        let old = OldJournal { journal: Journal::open_foreign(self, &path)?, path, layout: self };
        let read_transaction = old.journal.begin_read()?;
        let earlier_names = old.names_before_a_move()?;
        let mut is_final = true;
        for run in old.own_runs()? {
            old.copy_run(&run, &new)?;
            let claim_file = old.claim_file(&run)?;
            let claimed =
                private_folder(&claim_file).and_then(|_| fs::write(&claim_file, self.id()));
            claimed.map_err(Error::file(&claim_file))?;
            if self.is_live(&run) {
                is_final = false;
            } else {
                self.move_blackboard(&run)?;
            }
        }
        drop(read_transaction);
        if let Some(names) = earlier_names {
            self.identity.adopt(&self.locations, names)?;
        }
        if is_final {
            replace(&fingerprint_file, fingerprint.as_bytes())
                .map_err(Error::file(&fingerprint_file))
        } else {
            Ok(())
        }
    }

    /// Moves a run's blackboard into the state folder, and leaves a link in its place.
    fn move_blackboard(&self, run: &RunId) -> Result<()> {
        let (old, new) = (self.blackboard_link(run), self.blackboard(run));
        let is_in_project = old.canonicalize().is_ok_and(|real| real == old && real.is_dir());
        if is_in_project {
            private_folder(&new)
                .and_then(|_| copy_tree(&old, &new))
                .and_then(|()| fs::remove_dir_all(&old))
                .and_then(|()| symlink(&new, &old))
                .map_err(Error::file(&old))?;
        }
        Ok(())
    }
}

/// A journal of format version 1, open for reading.
struct OldJournal<'a> {
    journal: Journal,
    path: PathBuf,
    layout: &'a Layout,
}

impl OldJournal<'_> {
    /// The runs that this user made in this folder, oldest first.
    ///
    /// A run certainly counts if the journal's file was created before the run's anchor, because a
    /// copy or a checkout of the file would have been created later. Any other run must be signed
    /// with the user's key, and nothing may show that the journal came from another of their
    /// projects.
    fn own_runs(&self) -> Result<Vec<RunId>> {
        let state_folder = &self.layout.locations.state;
        let ids: Vec<(String,)> = self.journal.query("SELECT id FROM runs ORDER BY key", [])?;
        let runs: Vec<_> = ids.into_iter().filter_map(|(id,)| RunId::from_stored(id)).collect();
        let (ours, others): (Vec<_>, Vec<_>) = repositories(state_folder)
            .partition(|repository| is_named(repository, self.layout.repository_name()));
        let mut is_copy = false;
        for run in &runs {
            let claimed_by = fs::read_to_string(self.claim_file(run)?).ok();
            is_copy |= others.iter().any(|repository| holds(repository, run))
                || claimed_by.is_some_and(|id| id != self.layout.id());
        }

        let key = Signer::existing(state_folder)?.map(|signer| signer.public_key());
        let mut own_runs = Vec::new();
        for run in runs {
            let is_from_here = !is_copy || ours.iter().any(|repository| holds(repository, &run));
            let is_signed = || {
                let verification = self.journal.verify(&run, state_folder, key)?;
                Ok::<_, Error>(matches!(verification, Ok(_) | Err(RecordFault::CutOff { .. })))
            };
            if self.is_original_of(&run)? || (is_from_here && is_signed()?) {
                own_runs.push(run);
            }
        }
        Ok(own_runs)
    }

    /// Whether the run was written to this file itself, and not to one of which this is a copy.
    fn is_original_of(&self, run: &RunId) -> Result<bool> {
        let anchored = creation_time(&self.journal.anchor_path(run, &self.layout.locations.state)?);
        Ok(match (creation_time(&self.path), anchored) {
            (Some(file_created), Some(anchor_created)) => file_created <= anchor_created,
            _ => false,
        })
    }

    /// The names of the project's stores, if it was moved before this version first saw it.
    fn names_before_a_move(&self) -> Result<Option<StoreNames>> {
        let state_folder = &self.layout.locations.state;
        if repositories(state_folder)
            .any(|repository| is_named(&repository, self.layout.repository_name()))
        {
            return Ok(None);
        }
        for run in self.own_runs()?.iter().rev() {
            if let Some(repository) =
                repositories(state_folder).find(|repository| holds(repository, run))
            {
                return Ok(names_of(state_folder, &repository));
            }
        }
        Ok(None)
    }

    /// The path of the file that names the project into which a run was migrated.
    fn claim_file(&self, run: &RunId) -> Result<PathBuf> {
        let state_folder = &self.layout.locations.state;
        let anchor = self.journal.anchor_path(run, state_folder)?;
        Ok(state_folder.join("migrated").join(anchor.file_name().unwrap_or_default()))
    }

    /// Copies the rows that `new` lacks, and commits them only if both journals then read the same.
    fn copy_run(&self, run: &RunId, new: &Journal) -> Result<()> {
        let old = &self.journal;
        let failed = |cause| new.failed(cause);
        let tx =
            Transaction::new_unchecked(&new.db, TransactionBehavior::Immediate).map_err(failed)?;
        let seals = |journal: &Journal| -> Result<Vec<(Vec<u8>,)>> {
            let sql = "SELECT signature FROM seals JOIN runs ON run = runs.key WHERE id = ? ORDER BY number";
            journal.query(sql, [run.as_str()])
        };
        let new_seals = seals(new)?;
        let old_seals = seals(old)?;
        // The run is fully migrated already, or has been continued in the new journal since.
        if new.run_key(run).is_ok()
            && (old_seals == new_seals || !old_seals.starts_with(&new_seals))
        {
            return Ok(());
        }

        let old_key = old.run_key(run)?;
        let upsert =
            "INSERT INTO runs (id, summary) VALUES (?1, ?2) ON CONFLICT DO UPDATE SET summary = ?2";
        old.each_row(
            "SELECT summary FROM runs WHERE key = ?",
            [old_key],
            |(summary,): (String,)| {
                tx.execute(upsert, (run.as_str(), summary)).map(drop).map_err(failed)
            },
        )?;
        let new_key = new.run_key(run)?;
        let tables = [
            ("events", "seq, body, hash"),
            ("transcripts", "step, take, position, body, number, hash"),
            ("seals", "number, events, entries, summary, key, signature"),
            ("fates", "applied"),
        ];
        for (table, columns) in tables {
            let width = columns.split(',').count();
            let marks = vec!["?"; width].join(", ");
            let insert =
                format!("INSERT OR IGNORE INTO {table} (run, {columns}) VALUES (?, {marks})");
            let select = format!("SELECT {columns} FROM {table} WHERE run = ?");
            let mut select = old.db.prepare(&select).map_err(|cause| old.failed(cause))?;
            let values = |row: &rusqlite::Row| (0..width).map(|at| row.get(at)).collect();
            for row in select.query_map([old_key], values).map_err(|cause| old.failed(cause))? {
                let row: Vec<Value> = row.map_err(|cause| old.failed(cause))?;
                let row = params_from_iter(std::iter::once(new_key.into()).chain(row));
                tx.prepare_cached(&insert)
                    .and_then(|mut statement| statement.execute(row))
                    .map_err(failed)?;
            }
        }
        old.each_row("SELECT body FROM events WHERE run = ?", [old_key], |(body,): (String,)| {
            blobs_in(&serde_json::from_str(&body).unwrap_or_default()).iter().try_for_each(|hash| {
                old.each_row(
                    "SELECT text FROM blobs WHERE hash = ?",
                    [hash],
                    |(text,): (String,)| {
                        tx.execute("INSERT OR IGNORE INTO blobs VALUES (?, ?)", (hash, text))
                            .map(drop)
                            .map_err(failed)
                    },
                )
            })
        })?;

        if record_hash(old, run)? != record_hash(new, run)? {
            return Err(old.failed(format!("the copy of run {run} differs from it")));
        }
        tx.commit().map_err(failed)
    }
}

/// A hash of everything that an export of the run would hold.
fn record_hash(journal: &Journal, run: &RunId) -> Result<Hash> {
    let mut hash = Sha256::new();
    journal.each_line(run, |line| {
        hash.update(serde_json::to_vec(&line).map_err(|cause| journal.failed(cause))?);
        Ok::<_, Error>(())
    })?;
    Ok(hash.finalize().into())
}

/// The private repositories of all projects.
fn repositories(state_folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    state_folder
        .join("workspaces")
        .read_dir()
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| entry.path())
}

/// A repository's name. Its folder's name adds a suffix that says how deep the project lies in its
/// checkout.
fn name_of(repository: &Path) -> Option<&str> {
    Some(repository.file_name()?.to_str()?.rsplit_once('-')?.0)
}

fn is_named(repository: &Path, name: &str) -> bool {
    name_of(repository) == Some(name)
}

/// The store names of the project that a repository belongs to. The repository's name ends with the
/// start of the hash that names the project's memory.
fn names_of(state_folder: &Path, repository: &Path) -> Option<StoreNames> {
    let repository = name_of(repository)?.to_owned();
    let hash = repository.rsplit('-').next()?;
    let files = readable_entries(state_folder.join("memory"));
    let mut stems = files.filter_map(|file| Some(file.path().file_stem()?.to_str()?.to_owned()));
    let memory = stems.find(|stem| stem.starts_with(hash)).unwrap_or_else(|| hash.to_owned());
    Some(StoreNames { repository, memory })
}

/// Whether a private repository has a folder or a ref for the run.
fn holds(repository: &Path, run: &RunId) -> bool {
    let refs = format!("refs/runs/{run}/");
    repository.join("runs").join(run.as_str()).exists()
        || repository.join("git").join(&refs).exists()
        || fs::read_to_string(repository.join("git/packed-refs"))
            .is_ok_and(|packed| packed.contains(&refs))
}

fn creation_time(path: &Path) -> Option<SystemTime> {
    path.metadata().ok()?.created().ok()
}

/// Copies files, folders and links, over whatever an interrupted copy has left.
fn copy_tree(from: &Path, to: &Path) -> io::Result<()> {
    fs::create_dir_all(to)?;
    for entry in from.read_dir()? {
        let entry = entry?;
        let kind = entry.file_type()?;
        let target = to.join(entry.file_name());
        if kind.is_dir() {
            copy_tree(&entry.path(), &target)?;
            continue;
        }
        if target.symlink_metadata().is_ok() {
            fs::remove_file(&target)?;
        }
        if kind.is_symlink() {
            symlink(fs::read_link(entry.path())?, &target)?;
        } else if kind.is_file() {
            fs::copy(entry.path(), &target)?;
            File::open(&target)?.sync_all()?;
        }
    }
    Ok(())
}

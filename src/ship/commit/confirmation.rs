//! Keeps hooks from running until the operator has confirmed a run's changes to them.

use std::collections::BTreeSet;

use super::{Error, HookChange, Mode, Options, Result};
use crate::project::redact::Secrets;
use crate::text::decode;
use crate::turn::Commit;
use crate::workspace::{Repo, RunChange, UserHooks};

/// The record of the versions of files that the operator has confirmed for a run.
const CONFIRMED_FILE: &str = "confirmed-hooks.json";

/// A run's changes to what hooks run.
pub(super) struct HookChanges {
    repo: Repo,
    run: String,
    unconfirmed: Vec<HookChange>,
    /// The path and the version of each of those files, and of the ones confirmed earlier.
    versions: BTreeSet<String>,
}

impl HookChanges {
    /// Finds those changes in the run's result, and in the files of its own branch if they are
    /// given. Other people and sandboxed hooks may have changed that branch too.
    pub fn find(
        repo: &Repo,
        hooks: &UserHooks,
        change: &RunChange,
        own_branch: Option<&Commit>,
        secrets: &Secrets,
    ) -> Result<Self> {
        let run = change.run.clone();
        let versions = repo.load_record(&run, CONFIRMED_FILE)?;
        let mut found = Self { repo: repo.clone(), run, unconfirmed: Vec::new(), versions };
        found.add(hooks, &change.base, &change.result, secrets)?;
        if let Some(files) = own_branch {
            found.add(hooks, &repo.committed_files_of_base(change)?, files, secrets)?;
        }
        Ok(found)
    }

    fn add(
        &mut self,
        hooks: &UserHooks,
        from: &Commit,
        to: &Commit,
        secrets: &Secrets,
    ) -> Result<()> {
        let current = self.repo.file_versions(from, to)?;
        for mut file in hooks.changed_inputs(from, to)? {
            let path = file.real_path();
            let version = current.get(&path).map(String::as_str).unwrap_or_default();
            let name = path.as_os_str().as_encoded_bytes().escape_ascii();
            if !self.versions.insert(format!("{version} {name}")) {
                continue;
            }
            // One NUL byte makes git call a script binary, which must not hide its changes.
            let hunks = if file.binary {
                decode(&self.repo.text_patch(from, to, Some(&file.path))?).into_owned()
            } else {
                self.repo.file_diff(from, to, &file)?
            };
            secrets.redact_each(file.old_path.iter_mut().chain([&mut file.path]));
            self.unconfirmed.push(HookChange { file, hunks: secrets.redact(hunks) });
        }
        Ok(())
    }

    pub fn unconfirmed(&self) -> &[HookChange] {
        &self.unconfirmed
    }

    /// Fails unless every change is confirmed. A confirmation for the sandbox is not remembered,
    /// because it says nothing about running the same hooks outside it.
    pub fn require_confirmation(&self, options: Options<'_>) -> Result<()> {
        if self.unconfirmed.is_empty() {
            return Ok(());
        }
        if !options.hook_changes_confirmed {
            return Err(Error::HookChangesNotConfirmed(self.unconfirmed.clone()));
        }
        match options.mode {
            Mode::Attended => {
                Ok(self.repo.save_record(&self.run, CONFIRMED_FILE, &self.versions)?)
            }
            Mode::Unattended => Ok(()),
        }
    }
}

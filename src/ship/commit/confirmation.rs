//! Keeps hooks from running until the operator has confirmed a run's changes to them.

use std::collections::BTreeSet;

use super::{Error, HookChange, Mode, Options, Result};
use crate::project::redact::Secrets;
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
    pub fn find(
        repo: &Repo,
        hooks: &UserHooks,
        RunChange { run, base, result, .. }: &RunChange,
        secrets: &Secrets,
    ) -> Result<Self> {
        let mut versions: BTreeSet<String> = repo.load_record(run, CONFIRMED_FILE)?;
        let current = repo.file_versions(base, result)?;
        let mut unconfirmed = Vec::new();
        for mut file in hooks.changed_inputs()? {
            let path = file.real_path();
            let version = current.get(&path).map(String::as_str).unwrap_or_default();
            if versions
                .insert(format!("{version} {}", path.as_os_str().as_encoded_bytes().escape_ascii()))
            {
                // One NUL byte makes git call a script binary, which must not hide its changes.
                let hunks = if file.binary {
                    let patch = repo.text_patch(base, result, Some(&file.path))?;
                    crate::text::decode(&patch).into_owned()
                } else {
                    repo.file_diff(base, result, &file)?
                };
                secrets.redact_each(file.old_path.iter_mut().chain([&mut file.path]));
                unconfirmed.push(HookChange { file, hunks: secrets.redact(hunks) });
            }
        }
        Ok(Self { repo: repo.clone(), run: run.clone(), unconfirmed, versions })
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

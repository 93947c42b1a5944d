//! Gets a sealed attempt its dependencies, although its commands have no network.
//!
//! A registry may hold a later release of the project, and so the answer to the task. Only code
//! that no agent has written may therefore reach one. What it downloads serves the other commands.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::checkout::StepWorkspace;
use super::request::CheckoutSpec;
use super::setup::{download_cache_failure, in_worktree};
use super::{Attempt, Result, blocking};
use crate::sandbox::{CacheFolders, Privilege, SandboxSpec};
use crate::tools::shell::{CommandOutcome, Exit};
use crate::turn::{Commit, Failure};
use crate::workspace::{CleanupMode, LockfileChanges, Repo, Worktree};

impl Attempt {
    /// For a project without a set-up command, whose check downloads what it needs as `cargo test`
    /// does: runs the check once on the untouched files, and keeps only its downloads.
    pub(super) async fn download_for_check(&self, workspace: &Arc<StepWorkspace>) -> Result<()> {
        let project = &self.context.project;
        let downloads = project.downloads();
        let (Some(check), CheckoutSpec::Worktree { untouched: true, .. }) =
            (project.catalog.config.workspace.check.clone(), &self.request.checkout)
        else {
            return Ok(());
        };
        let _only_one = self.context.first_download.lock().await;
        if downloads.match_digest(&check) {
            return Ok(());
        }
        in_worktree(workspace, Worktree::remove_all_untracked).await?;
        let staging = blocking(move || downloads.begin().map_err(download_cache_failure)).await?;
        let caches = CacheFolders { private: staging.folder().to_owned(), downloads: None };
        let ran = self.run_with_registries(&check, workspace, Some(caches), Vec::new()).await;
        if ran.exit == Exit::Cancelled {
            return Err(Failure::Cancelled);
        }
        // Treating what the check has written as a set-up's output lets it be removed again.
        in_worktree(workspace, |tree| tree.record_setup_output(LockfileChanges::Ignore)).await?;
        in_worktree(workspace, |tree| tree.clean(CleanupMode::Always, None)).await?;
        blocking(move || staging.publish(&check).map_err(download_cache_failure)).await
    }

    /// Runs the set-up `command` in a cleared worktree, with the package registries. Each file that
    /// the run has changed appears to it as it is in `base`, and each new file appears empty.
    ///
    /// Returns `None` if a changed path is not a plain file, because it can't be replaced then.
    pub(super) async fn set_up_original_files(
        &self,
        command: &str,
        workspace: &Arc<StepWorkspace>,
        base: &Commit,
    ) -> Result<Option<CommandOutcome>> {
        in_worktree(workspace, Worktree::remove_all_untracked).await?;
        let (changed, base) = (workspace.clone(), base.clone());
        let folder = self.context.project.layout.sandbox();
        let originals = blocking(move || {
            let Some(worktree) = &changed.worktree else { return Ok(None) };
            let copies = fs::create_dir_all(&folder).and_then(|()| tempfile::tempdir_in(&folder));
            let copies = copies.map_err(download_cache_failure)?;
            let commits = (&base, &changed.work_dir.commit);
            let replaced = write_originals(&changed.repo, commits, worktree.root(), copies.path())?;
            Ok(replaced.map(|replaced| (copies, replaced)))
        });
        let Some((_copies, replaced)) = originals.await? else { return Ok(None) };
        Ok(Some(self.run_with_registries(command, workspace, None, replaced).await))
    }

    async fn run_with_registries(
        &self,
        command: &str,
        workspace: &StepWorkspace,
        caches: Option<CacheFolders>,
        replaced: Vec<(PathBuf, PathBuf)>,
    ) -> CommandOutcome {
        let usual = self.sandbox_spec(workspace);
        let spec = SandboxSpec {
            checkout_mount: None,
            writable: Vec::new(),
            caches: caches.unwrap_or(usual.caches.clone()),
            ..usual
        };
        let network = self.context.network.for_attempt(None).with_registries();
        let sandbox = self.context.project.sandbox(spec, network);
        let sandbox = sandbox.map(|sandbox| (sandbox.replacing(replaced), Privilege::Granted));
        self.run_shell(self.shell(command, workspace, sandbox), None).await
    }
}

/// Writes the version in `base` of each file that differs in `commit` to the folder `copies`.
/// Returns each file's path in the worktree at `root`, with the path of its copy.
fn write_originals(
    repo: &Repo,
    (base, commit): (&Commit, &Commit),
    root: &Path,
    copies: &Path,
) -> Result<Option<Vec<(PathBuf, PathBuf)>>> {
    let mut replaced = Vec::new();
    for (number, change) in repo.changes(base, commit)?.iter().enumerate() {
        let path = change.real_path();
        let file = root.join(&path);
        // A deleted file can't bring in code.
        let Ok(found) = file.symlink_metadata() else { continue };
        if !found.is_file() {
            return Ok(None);
        }
        let original = match repo.has_regular_file(base, &path)? {
            true => repo.contents(base, path.as_os_str())?,
            false => Vec::new(),
        };
        let copy = copies.join(number.to_string());
        fs::write(&copy, original)
            .and_then(|()| fs::set_permissions(&copy, found.permissions()))
            .map_err(download_cache_failure)?;
        replaced.push((file, copy));
    }
    Ok(Some(replaced))
}

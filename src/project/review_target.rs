//! Reads what a team needs from the project when its run starts: the diff to review, or the list of
//! files to split into shards.

use std::path::Path;
use std::sync::Arc;

use super::options::parse_rules;
use super::{Error, Project, Result, Start};
use crate::engine::Team;
use crate::permissions::Rules;
use crate::text::decode;
use crate::tools::{FilteredPatch, PatchFilter};
use crate::turn::Commit;
use crate::workspace::Repo;

/// Every reviewer is sent all of the diff, so a larger one is refused, never cut.
const MAX_DIFF_BYTES: usize = 400 << 10;

/// Whose change a run reviews.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum ChangeAuthor {
    /// The change is in the user's own checkout.
    User,
    /// The change is a pull request, which anyone may have written.
    Outsider,
}

impl Project {
    /// Returns the project with the config, agents, teams and instructions of the user's git ref
    /// `name`, and the id of that commit.
    pub(crate) fn read_from_copy(
        &self,
        name: &str,
        author: ChangeAuthor,
    ) -> Result<(Self, String)> {
        let (at_commit, commit) = self.read_at(name, author)?;
        at_commit.catalog.ensure_valid()?;
        Ok((at_commit, commit))
    }

    fn read_at(&self, name: &str, author: ChangeAuthor) -> Result<(Self, String)> {
        let repo = self.repo()?;
        let (copy, commit) = repo.export_to_temp_dir(name)?;
        let folder = copy.path().canonicalize().unwrap_or_else(|_| copy.path().to_owned());
        let mut catalog = self.catalog.read_from_copy(&folder.join(self.path_in_repo(&repo)));
        if author == ChangeAuthor::Outsider {
            // These commands would run the request's own code, although nobody has read it yet.
            let workspace = &mut catalog.config.workspace;
            (workspace.setup, workspace.teardown, workspace.check) = (None, None, None);
        }
        Ok((
            Self {
                catalog: Arc::new(catalog),
                layout: self.layout.clone(),
                _exported_checkout: Some(Arc::new(copy)),
            },
            commit,
        ))
    }

    /// Returns the filter that keeps likely secrets and denied files out of the diffs that models
    /// are given.
    pub(crate) fn patch_filter(&self, repo: &Repo, rules: &Rules) -> PatchFilter {
        PatchFilter::new(rules, repo.top(), &self.catalog.locations.project)
    }

    /// Returns a patch for a model, under the config's rules. It is not redacted yet.
    pub(crate) fn patch_for_model(
        &self,
        repo: &Repo,
        from: &Commit,
        to: &Commit,
    ) -> Result<String> {
        let rules = parse_rules(&self.catalog.config.permissions)?;
        let patch = repo.text_patch(from, to, None)?;
        Ok(self.patch_filter(repo, &rules).apply(&decode(&patch)).text)
    }

    /// The project's folder, relative to the top of its repository.
    fn path_in_repo(&self, repo: &Repo) -> &Path {
        self.catalog.locations.project.strip_prefix(repo.top()).unwrap_or(Path::new(""))
    }
}

/// Returns the project whose config a new run uses. A review against a git ref uses the config at
/// that ref, so that a change can't alter the rules that it is judged by. In that case, the ref's
/// commit id is returned too.
pub(crate) fn config_at_base(
    project: &Project,
    team: &str,
    start: &Start,
) -> Result<(Project, Option<String>)> {
    let Start::Ref(name) = start else { return Ok((project.clone(), None)) };
    let reviews =
        |project: &Project| project.catalog.team(team).is_ok_and(|file| file.team.reviews);
    let (at_commit, commit) = project.read_at(name, ChangeAuthor::User)?;
    if !reviews(&at_commit) && !reviews(project) {
        return Ok((project.clone(), None));
    }
    at_commit.catalog.ensure_valid()?;
    Ok((at_commit, Some(commit)))
}

/// Returns the diff to review in `tip`. It starts from `since` if that is given. Otherwise it holds
/// the whole files at the path that the task names, or, without a path, the changes since the
/// user's last commit.
pub(crate) fn diff(
    project: &Project,
    repo: &Repo,
    rules: &Rules,
    tip: &Commit,
    since: Option<Commit>,
    task: &str,
    ref_name: &str,
) -> Result<FilteredPatch> {
    let path =
        Path::new(task).canonicalize().ok().map(|path| match path.strip_prefix(repo.top()) {
            Ok(inside) => Ok(inside.to_string_lossy().into_owned()),
            Err(_) => Err(Error::Usage(format!(
                "{task} is outside {}",
                project.catalog.locations.project.display()
            ))),
        });
    let path = path.transpose()?;
    let is_like_a_path =
        task.contains('/') || Path::new(task).extension().is_some_and(|end| !end.is_empty());
    if path.is_none() && is_like_a_path && !task.contains(char::is_whitespace) {
        return Err(Error::Usage(format!("there is nothing to review at {task}; check the path")));
    }
    let from = match (since, &path) {
        (Some(since), _) => since,
        (None, Some(_)) => repo.empty_tree()?,
        (None, None) => repo.snapshot_head(ref_name)?,
    };
    let patch = repo.readable_patch(&from, tip, path.as_deref().filter(|path| !path.is_empty()))?;
    let remedy = "give a path as the task, or --base REF";
    let patch = project.patch_filter(repo, rules).apply(&decode(&patch));
    match patch.text.len() {
        0 if path.is_some() => Err(Error::Usage(format!(
            "there is nothing to review at {task}. A review leaves out unchanged and ignored files, \
             and likely secrets; give another path"
        ))),
        0 => {
            Err(Error::Usage(format!("there is nothing to review; change something, or {remedy}")))
        }
        1..=MAX_DIFF_BYTES => Ok(patch),
        size => Err(Error::Usage(format!(
            "the diff has {} KiB, and a review takes at most {}; to review a part, {remedy}",
            size >> 10,
            MAX_DIFF_BYTES >> 10
        ))),
    }
}

/// Gives the list of the project's files to the stages that split them up.
pub(crate) fn list_files_for_stages(
    project: &Project,
    repo: &Repo,
    start: &Commit,
    team: &mut Team,
) -> Result<()> {
    for stage in team.stages.iter_mut().filter(|stage| stage.pattern.needs_project_files()) {
        let all = repo.files(start)?;
        let inside = all.iter().filter_map(|file| {
            Path::new(file).strip_prefix(project.path_in_repo(repo)).ok()?.to_str()
        });
        stage.pattern.take_project_files(&inside.collect::<Vec<_>>()).map_err(Error::Usage)?;
    }
    Ok(())
}

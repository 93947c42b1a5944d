//! Places the findings of a run's latest review in the run's files.

use std::collections::BTreeSet;
use std::path::{Component, Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::{Extent, FilePath, Location, ReviewDiff};
use crate::engine::{Run, StepId};
use crate::project::Result;
use crate::protocol::{Finding, RatingLevel};
use crate::workspace::LineRange;

/// Identifies a finding by the take of the reviewer's job and its position in that review.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FindingId {
    job: StepId,
    take: usize,
    index: usize,
}

/// A reviewer's finding, with the place that it is about.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PlacedFinding {
    pub id: FindingId,
    pub reviewer: String,
    pub severity: RatingLevel,
    pub location: Location,
    /// The issue, followed by the suggested fix if there is one.
    pub text: String,
}

impl ReviewDiff {
    /// The findings of the latest stage that reviewed the work. One that names no file of the run
    /// is placed on the project as a whole.
    pub fn findings(&self, run: &Run) -> Result<Vec<PlacedFinding>> {
        let mut placed = Vec::new();
        for job in run.last_review().into_iter().flat_map(|stage_run| stage_run.outputs()) {
            let Some(review) = run.review(job).filter(|review| !review.findings.is_empty()) else {
                continue;
            };
            let reviewer = run.job(job).last().unwrap_or(&run[job]);
            let commit = reviewer.work_dir().map_or(&self.to, |work_dir| &work_dir.commit);
            let files: BTreeSet<_> = self.repo.paths_in(commit)?.into_iter().collect();
            for (index, finding) in review.findings.iter().enumerate() {
                let (path, extent, text) = match self.find_file(finding, &files) {
                    Some(path) => (path, extent_of(finding), text_of(finding)),
                    None => (FilePath::default(), Extent::WholeFile, finding.to_string()),
                };
                placed.push(PlacedFinding {
                    id: FindingId { job, take: reviewer.take, index },
                    reviewer: reviewer.name().to_owned(),
                    severity: finding.severity,
                    location: Location { path, commit: commit.clone(), extent },
                    text,
                });
            }
        }
        Ok(placed)
    }

    /// Finds a finding's file among `files`. A reviewer may give the path from the project's
    /// folder, or from the top of the repository.
    fn find_file(&self, finding: &Finding, files: &BTreeSet<PathBuf>) -> Option<FilePath> {
        let parts = Path::new(finding.file.as_ref()?).components();
        let named: PathBuf = parts.filter(|part| *part != Component::CurDir).collect();
        let candidates = [self.repo.project_prefix().join(&named), named];
        let path = candidates.into_iter().find(|path| files.contains(path))?;
        Some(FilePath::new(self.project.redact(path.display().to_string()), &path))
    }
}

fn extent_of(finding: &Finding) -> Extent {
    match finding.line {
        None | Some(0) => Extent::WholeFile,
        Some(line) => Extent::Lines(LineRange::single(line as usize)),
    }
}

fn text_of(finding: &Finding) -> String {
    match &finding.fix {
        Some(fix) => format!("{}\nFix: {fix}", finding.issue),
        None => finding.issue.clone(),
    }
}

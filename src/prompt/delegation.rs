//! What a delegate is told of its requester's work, so that it doesn't have to search again.

use std::collections::{BTreeSet, HashMap};
use std::path::{Component, Path};

use super::PromptContext;
use crate::engine::Step;
use crate::markdown::{Sections, fenced, quote};
use crate::store::Result;
use crate::text::cut_middle;
use crate::turn::Activity;

const MAX_PLAN_BYTES: usize = 4_000;
/// The most paths in each list of files.
const MAX_FILES: usize = 30;

impl PromptContext<'_> {
    /// Writes the plan of the agent that asked for this job, and the files that it read and changed
    /// in the turn in which it asked. It writes nothing for a job that no agent asked for.
    pub(super) fn write_requester_findings(self, text: &mut Sections, job: &Step) -> Result<()> {
        let Some(requester) = job.requester().map(|id| &self.run[id]) else { return Ok(()) };
        let plan = self.text(self.run.plan_of(job).and_then(|plan| plan.summary.as_ref()))?;
        let mut findings = Sections::default();
        findings.under("Its plan for the whole task:", &quote(&cut_middle(&plan, MAX_PLAN_BYTES)));
        findings.under("The files that it read:", &list_paths(self.files_read(requester)?));
        findings.under("The files that it changed:", &list_paths(requester.files()));
        text.under(
            &format!(
                "# What {} has found\n\nStart from this instead of searching again, and open only \
                 what your part needs.",
                requester.name()
            ),
            &findings.0,
        );
        Ok(())
    }

    /// The files of its workspace that the step opened with the Read tool, as relative paths.
    fn files_read(self, step: &Step) -> Result<BTreeSet<String>> {
        let mut files = BTreeSet::new();
        let Some(work_dir) = step.work_dir() else { return Ok(files) };
        let mut open_reads = HashMap::new();
        for activity in self.latest_activities(step)? {
            match activity {
                Activity::ToolStarted { call, tool, subject } if tool == "Read" => {
                    open_reads.insert(call, subject);
                }
                Activity::ToolEnded { call, failed: false, .. } => {
                    let path = open_reads.remove(&call);
                    files.extend(path.and_then(|path| relative_to(&work_dir.folder, &path)));
                }
                _ => {}
            }
        }
        Ok(files)
    }

    /// The end of the step's transcript, oldest first. Its size is bounded, because it is read
    /// again for each delegate.
    fn latest_activities(self, step: &Step) -> Result<Vec<Activity>> {
        const MAX_PAGES: usize = 8;
        let mut pages = Vec::new();
        let mut end = u64::MAX;
        while pages.len() < MAX_PAGES {
            let page = self.journal.transcript(&self.context.run, step.this_take(), 0..end)?;
            let Some(first) = page.first() else { break };
            end = first.position;
            pages.push(page);
        }
        Ok(pages.into_iter().rev().flatten().map(|entry| entry.activity).collect())
    }
}

/// Returns `path` relative to `folder`, or `None` if it leads outside that folder.
fn relative_to(folder: &Path, path: &str) -> Option<String> {
    let whole = folder.join(path);
    let inside = whole.strip_prefix(folder).ok()?;
    let stays_inside = inside.components().all(|part| matches!(part, Component::Normal(_)));
    stays_inside.then(|| inside.display().to_string())
}

/// Lists the first of the paths in a code block, and says how many are left out.
fn list_paths(paths: impl IntoIterator<Item = impl ToString>) -> String {
    let mut lines: Vec<_> = paths.into_iter().map(|path| path.to_string()).collect();
    if lines.len() > MAX_FILES {
        let more = lines.split_off(MAX_FILES).len();
        lines.push(format!("… and {more} more"));
    }
    fenced("", &lines.join("\n"))
}

//! Captures the diffs that judging agents are given. A consensus loop's validators get all of the
//! run's changes, and those since their last votes. A stage with `input = "diff"` gets the first of
//! those too. A race's judge gets each contestant's changes since the race began.

use std::collections::BTreeSet;

use crate::engine::patterns::consensus_loop::{ConsensusLoop, GateDiff, MAX_DIFF_BYTES};
use crate::engine::{Run, Step};
use crate::project::run_context::RunContext;
use crate::text::{cut_middle, decode};
use crate::turn::Commit;
use crate::workspace::{Error, Repo};

/// The commits that a gate compares the current files with.
#[derive(Clone)]
pub(crate) struct GateDiffRequest {
    /// The commits whose merge the main diff starts from.
    start: Vec<Commit>,
    voted_on: BTreeSet<Commit>,
}

impl GateDiffRequest {
    pub fn new(run: &Run, gate: &Step) -> Self {
        let last_votes = run.stage_run_of(gate.id).into_iter().flat_map(|stage_run| {
            let validator_count = ConsensusLoop::of(stage_run.stage)
                .map_or(0, |consensus_loop| consensus_loop.validators.len());
            (0..validator_count).filter_map(move |slot| stage_run.votes_of(slot).pop())
        });
        Self {
            start: match gate.contestant {
                Some(first) => run.parents(&run[first]),
                None => run.workspace.start().cloned().into_iter().collect(),
            },
            voted_on: last_votes.map(|vote| vote.gate_diff.commit.clone()).collect(),
        }
    }

    /// Computes the redacted diffs up to `commit`. Also returns a notice for the operator if the
    /// diff leaves files out. It blocks.
    pub fn capture(
        self,
        repo: &Repo,
        commit: Commit,
        context: &RunContext,
    ) -> Result<(GateDiff<String>, Option<String>), Error> {
        let secrets = &context.secrets;
        let filter = context.project.patch_filter(repo, &context.rules);
        let diff = |from: &Commit| -> Result<(String, Option<String>), Error> {
            let patch = filter.apply(&decode(&repo.text_patch(from, &commit, None)?));
            let notice = patch.notice();
            Ok((cut_middle(&secrets.redact(patch.text), MAX_DIFF_BYTES).into_owned(), notice))
        };
        let start = &match self.start.as_slice() {
            [] => commit.clone(),
            parents => repo.merge_without_ref(parents, None)?.into_parts().0,
        };
        let changes = repo.changes(start, &commit)?;
        let added = changes.iter().map(|file| file.added).sum();
        let removed = changes.iter().map(|file| file.removed).sum();
        let files =
            changes.into_iter().flat_map(|file| file.old_path.into_iter().chain([file.path]));
        let since = self.voted_on.into_iter().map(|from| diff(&from).map(|(diff, _)| (from, diff)));
        let (whole, notice) = diff(start)?;
        let gate_diff = GateDiff {
            tree: repo.tree_of(&commit)?,
            files: files.map(|path| secrets.redact(path)).collect(),
            diff: whole,
            added,
            removed,
            since: since.collect::<Result<_, _>>()?,
            commit,
        };
        Ok((gate_diff, notice))
    }
}

//! The runs of one project on a board, and the slow work that their rows still need.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use jiff::Timestamp;

use super::analysis::{Analysis, ChangePair, Finding, Job};
use super::entry::Entry;
use super::{Overlap, ProjectLabel, Row, RunKey};
use crate::hub::AUTO;
use crate::store::{self, DailySpending, Journal, Layout, RunId, RunSummary};

/// How many of a project's newest unapplied runs are compared with each other. The number of pairs
/// grows with the square of this.
const MAX_COMPARED_RUNS: usize = 24;

/// What a board knows about the runs of one project.
pub(super) struct ProjectRuns {
    pub layout: Layout,
    label: Arc<ProjectLabel>,
    entries: HashMap<RunId, Entry>,
    rows: HashMap<RunId, Arc<Row>>,
    /// The runs that may need a job. The last is the one that was updated most recently.
    unanalyzed: BTreeSet<(Timestamp, RunId)>,
    /// The runs that have pending changes and have been measured, newest first.
    comparable: BTreeSet<(Reverse<Timestamp>, RunId)>,
    /// The pairs that have been compared, with the files in which they overlap.
    compared: BTreeMap<ChangePair, Vec<String>>,
    /// The pairs that are still to be compared.
    uncompared: Vec<ChangePair>,
    overlaps: HashMap<RunId, Vec<Overlap>>,
    are_overlaps_stale: bool,
}

impl ProjectRuns {
    pub fn new(layout: Layout) -> Self {
        let folder = layout.locations().project.clone();
        let name = folder.file_name().unwrap_or(folder.as_os_str()).to_string_lossy().into_owned();
        Self {
            layout,
            label: Arc::new(ProjectLabel { name, folder }),
            entries: HashMap::new(),
            rows: HashMap::new(),
            unanalyzed: BTreeSet::new(),
            comparable: BTreeSet::new(),
            compared: BTreeMap::new(),
            uncompared: Vec::new(),
            overlaps: HashMap::new(),
            are_overlaps_stale: false,
        }
    }

    /// Reads all runs, and returns those that are live.
    pub fn read_all(&mut self) -> store::Result<Vec<RunId>> {
        let mut live = Vec::new();
        for (run, summary) in Journal::open(&self.layout)?.stored_summaries()? {
            if self.read_with(&run, Some(summary)) {
                live.push(run);
            }
        }
        Ok(live)
    }

    /// Reads one run's files again, and returns whether it is live.
    pub fn read(&mut self, run: &RunId) -> bool {
        if self.layout.is_live(run) && self.read_with(run, None) {
            return true;
        }
        // A hub that was killed may have stored more in the journal than it has published.
        let stored = Journal::open(&self.layout).and_then(|journal| journal.stored_summary(run));
        self.read_with(run, stored.ok().flatten())
    }

    fn read_with(&mut self, run: &RunId, from_journal: Option<RunSummary>) -> bool {
        let analysis = match self.entries.get(run) {
            Some(known) => known.analysis.clone(),
            None => self.layout.board_cache(run).unwrap_or_default(),
        };
        let Some(entry) = Entry::read(&self.layout, run, from_journal, analysis) else {
            return false;
        };
        let is_live = entry.is_live;
        self.entries.insert(run.clone(), entry);
        self.on_entry_changed(run);
        is_live
    }

    fn on_entry_changed(&mut self, run: &RunId) {
        let Some(entry) = self.entries.get(run) else { return };
        let place = (Reverse(entry.summary.started), run.clone());
        let is_comparable = entry.has_pending_changes() && entry.measurement().is_some();
        self.are_overlaps_stale |= self.comparable.remove(&place) || is_comparable;
        if is_comparable {
            self.comparable.insert(place);
        }
        if job_for(run, entry).is_some() {
            self.unanalyzed.insert((entry.summary.updated, run.clone()));
        }
        self.update_row(run);
    }

    fn update_row(&mut self, run: &RunId) {
        // The run that picks a team for `--team auto` is only a part of starting another run.
        let Some(entry) = self.entries.get(run).filter(|entry| entry.summary.team != AUTO) else {
            return;
        };
        let key = RunKey { project: self.layout.id().to_owned(), run: run.clone() };
        let overlaps = self.overlaps.get(run).cloned().unwrap_or_default();
        let row = entry.row(key, self.label.clone(), overlaps);
        if self.rows.get(run).is_none_or(|known| **known != row) {
            self.rows.insert(run.clone(), Arc::new(row));
        }
    }

    /// Works out which runs overlap from the comparisons so far, and which pairs are still to be
    /// compared. Call it after a batch of changes, before taking the rows or a job.
    pub fn update_overlaps(&mut self) {
        if !std::mem::take(&mut self.are_overlaps_stale) {
            return;
        }
        let measured = self.comparable.iter().take(MAX_COMPARED_RUNS).filter_map(|(_, run)| {
            let entry = self.entries.get(run)?;
            let measurement = entry.measurement()?;
            Some((run, entry, &measurement.key.commits, &measurement.result.as_ref()?.paths))
        });
        let measured: Vec<_> = measured.collect();
        let mut overlaps = HashMap::<RunId, Vec<Overlap>>::new();
        self.uncompared.clear();
        for (index, &(run, entry, commits, paths)) in measured.iter().enumerate() {
            for &(other, other_entry, other_commits, other_paths) in &measured[..index] {
                if paths.is_disjoint(other_paths) {
                    continue;
                }
                let pair = [commits.clone(), other_commits.clone()];
                match self.compared.get(&pair) {
                    None => self.uncompared.push(pair),
                    Some(files) if files.is_empty() => {}
                    Some(files) => {
                        for (of, with, entry) in [(run, other, other_entry), (other, run, entry)] {
                            let overlap = Overlap {
                                run: with.clone(),
                                title: entry.title(),
                                files: files.clone(),
                            };
                            overlaps.entry(of.clone()).or_default().push(overlap);
                        }
                    }
                }
            }
        }
        if overlaps != self.overlaps {
            let earlier = std::mem::replace(&mut self.overlaps, overlaps);
            let affected: Vec<_> =
                earlier.into_keys().chain(self.overlaps.keys().cloned()).collect();
            affected.iter().for_each(|run| self.update_row(run));
        }
    }

    /// Takes the most urgent job. A job that fails isn't offered again until its run changes.
    pub fn take_job(&mut self) -> Option<Job> {
        if let Some(pair) = self.uncompared.pop() {
            self.compared.insert(pair.clone(), Vec::new());
            return Some(Job::Compare(pair));
        }
        std::iter::from_fn(|| self.unanalyzed.pop_last())
            .find_map(|(_, run)| job_for(&run, self.entries.get(&run)?))
    }

    pub fn accept(&mut self, finding: Finding) {
        match finding {
            Finding::Derived(run, derived) => {
                self.update_analysis(&run, |analysis| analysis.derived = Some(*derived));
            }
            Finding::Measured(run, measurement) => {
                self.update_analysis(&run, |analysis| analysis.measurement = Some(measurement));
            }
            Finding::Compared(pair, files) => {
                self.compared.insert(pair, files);
                self.are_overlaps_stale = true;
            }
        }
    }

    fn update_analysis(&mut self, run: &RunId, change: impl FnOnce(&mut Analysis)) {
        let Some(entry) = self.entries.get_mut(run) else { return };
        let job = job_for(run, entry);
        change(&mut entry.analysis);
        // Without the cache, the next board only has to do the same work again.
        let _ = self.layout.write_board_cache(run, &entry.analysis);
        // If the journal is older than the run's summary claims, repeating the job wouldn't help.
        let is_stuck = matches!(job, Some(Job::Derive(_))) && job_for(run, entry) == job;
        if !is_stuck {
            self.on_entry_changed(run);
        }
    }

    pub fn rows(&self) -> impl Iterator<Item = &Arc<Row>> {
        self.rows.values()
    }

    /// What each run spent on its last day of spending. This includes the runs that have no row.
    pub fn spending(&self) -> impl Iterator<Item = DailySpending> {
        self.entries.values().filter_map(|entry| entry.progress()?.spending)
    }
}

/// The job that a run's row needs next, if any.
fn job_for(run: &RunId, entry: &Entry) -> Option<Job> {
    if entry.progress().is_none() {
        return Some(Job::Derive(run.clone()));
    }
    let key = entry.measurement_key().filter(|_| entry.measurement().is_none())?;
    Some(Job::Measure(run.clone(), key))
}

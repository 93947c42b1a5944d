//! Sends a mirror whatever it lacks of a run: the record, the commits and the blackboard.

use std::collections::{BTreeSet, HashMap};

use super::MirrorLink;
use crate::engine::{Run, Take};
use crate::hub::remote::protocol::Report;
use crate::project::run_context::owner_of;
use crate::project::{Error, Project, Result};
use crate::store::{self, BlackboardListing, Journal, RecordCursor, RecordLine, RunId};
use crate::turn::{Access, Commit};
use crate::workspace::{PinnedCommit, Repo};

/// A run on this host, and how much of it the mirror has.
pub(super) struct Feed {
    pub project: Project,
    pub id: RunId,
    pub journal: Journal,
    pub repo: Repo,
    cursor: RecordCursor,
    pins: BTreeSet<PinnedCommit>,
    /// `None` until the blackboard has been sent once.
    blackboard: Option<BlackboardListing>,
    work_in_progress: HashMap<Take, Commit>,
}

impl Feed {
    /// Starts after the `seals` transactions and the `pins` that the mirror has.
    pub fn new(
        project: Project,
        id: RunId,
        seals: u64,
        pins: BTreeSet<PinnedCommit>,
    ) -> Result<Self> {
        let journal = project.journal()?;
        let cursor = journal.cursor_after(&id, seals)?.ok_or_else(|| {
            Error::Usage(format!(
                "the record of run {id} is shorter than your copy, as after restoring a backup; go \
                 on with `harness-tui run TASK --from {id}`"
            ))
        })?;
        let repo = project.repo_of(&id)?;
        Ok(Self {
            project,
            id,
            journal,
            repo,
            cursor,
            pins,
            blackboard: None,
            work_in_progress: HashMap::new(),
        })
    }

    /// Sends what has been stored since the last call, unless the journal has events past
    /// `last_event`. The hub is still writing the files that go with those.
    pub fn send_news(&mut self, link: &MirrorLink, last_event: u64) -> Result<()> {
        let (mut has_lines, mut has_events) = (false, false);
        let read_transaction = self.journal.begin_read()?;
        if self.journal.length(&self.id)? > last_event {
            return Ok(());
        }
        self.journal.read_on(&self.id, &mut self.cursor, |line| {
            has_lines = true;
            has_events |= matches!(line, RecordLine::Event { .. });
            link.send(Report::Line(line));
            Ok::<_, store::Error>(())
        })?;
        let summary = self.journal.summary_text(&self.id)?;
        let has_stopped = self.journal.stored_summary(&self.id)?.is_some_and(|it| it.stopped);
        let signed_end = match has_lines && has_stopped {
            true => self.journal.signed_end(&self.id, &self.project.catalog.locations.state)?,
            false => None,
        };
        drop(read_transaction);

        // A commit is pinned before an event names it, so listing them now misses none.
        if has_events {
            self.send_commits(link)?;
        }
        self.send_blackboard(link);
        if has_lines {
            link.send(Report::Sealed { summary, signed_end });
        }
        Ok(())
    }

    /// Sends the files of a running step, if it writes and they have changed.
    pub fn send_work_in_progress(
        &mut self,
        link: &MirrorLink,
        run: &Run,
        take: Take,
    ) -> Result<()> {
        let step = run.step(take.step).filter(|step| run.access(step) == Access::Write);
        let Some(slot) = step.and_then(|step| step.work_dir()?.slot) else { return Ok(()) };
        let Some(commit) = self.repo.work_in_progress(slot, &owner_of(&self.id, take))? else {
            return Ok(());
        };
        // The same files give another commit a second later.
        let tree = self.repo.tree_of(&commit)?;
        let sent =
            self.work_in_progress.get(&take).map(|sent| self.repo.tree_of(sent)).transpose()?;
        if sent != Some(tree) {
            self.repo.pin(&commit, &format!("{}/progress", self.id))?;
            self.send_commits(link)?;
            self.work_in_progress.insert(take, commit.clone());
            link.send(Report::WorkInProgress { take, commit });
        }
        Ok(())
    }

    fn send_commits(&mut self, link: &MirrorLink) -> Result<()> {
        let pins = self.repo.pinned_commits(self.id.as_str())?;
        let new: Vec<_> = pins.difference(&self.pins).cloned().collect();
        if !new.is_empty() {
            let wanted: Vec<_> = new.iter().map(|pin| pin.commit.clone()).collect();
            let known: Vec<_> = self.pins.iter().map(|pin| pin.commit.clone()).collect();
            link.send_with_payload(Report::Commits(new), self.repo.pack(&wanted, &known)?);
            self.pins.extend(pins);
        }
        Ok(())
    }

    fn send_blackboard(&mut self, link: &MirrorLink) {
        let layout = &self.project.layout;
        let listing = layout.blackboard_listing(&self.id);
        if self.blackboard.as_ref() == Some(&listing) {
            return;
        }
        let files = listing.iter().map(|(name, version)| {
            let is_sent =
                self.blackboard.as_ref().is_some_and(|sent| sent.get(name) == Some(version));
            (name.clone(), if is_sent { None } else { layout.read_blackboard_file(&self.id, name) })
        });
        link.send(Report::Blackboard(files.collect()));
        self.blackboard = Some(listing);
    }
}

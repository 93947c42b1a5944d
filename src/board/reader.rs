//! The thread that keeps a board's rows up to date. It sleeps until a file changes, a hub ends or
//! a piece of slow work is done.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::Duration;
use std::{io, thread};

use tokio::sync::watch;

use super::analysis::{Analyzer, Finding, Job};
use super::folder_watch::FolderWatch;
use super::project_runs::ProjectRuns;
use super::{Group, Row, RunKey, Scope, Snapshot};
use crate::project::Project;
use crate::store::{DailySpending, Layout};

/// The least time between two snapshots. The changes within it are handled together.
const MIN_INTERVAL: Duration = Duration::from_millis(15);

/// What wakes the reader.
pub(super) enum Message {
    FileChanged(PathBuf),
    /// The system has dropped some notifications.
    ChangesMissed,
    HubEnded(RunKey),
    /// A job on the project with this id has ended. A job that failed has no finding.
    JobEnded(String, Option<Finding>),
    Close,
}

/// Reads the runs of a board's projects, and sends the board a snapshot after each change.
pub(super) struct Reader {
    current: Layout,
    scope: Scope,
    /// The projects, by their ids.
    projects: BTreeMap<String, ProjectRuns>,
    /// `None` if the system refuses to watch files.
    watch: Option<FolderWatch>,
    /// The folders that are watched, or will be once they exist.
    folders: Vec<PathBuf>,
    /// The live runs whose hubs will cause a [`Message::HubEnded`].
    awaited_hubs: BTreeSet<RunKey>,
    /// The sentences for [`Snapshot::problems`], by the id of their project, if they have one.
    problems: BTreeMap<Option<String>, String>,
    messages: Sender<Message>,
    jobs: Sender<(Layout, Job)>,
    is_job_running: bool,
    snapshots: watch::Sender<Snapshot>,
}

impl Reader {
    /// Starts the reader's thread, and the one for slow work. Both end after [`Message::Close`].
    pub fn spawn(
        project: &Project,
        scope: Scope,
        snapshots: watch::Sender<Snapshot>,
    ) -> io::Result<Sender<Message>> {
        let (messages, inbox) = mpsc::channel();
        let (jobs, job_queue) = mpsc::channel::<(Layout, Job)>();
        let mut analyzer = Analyzer::new(project.clone());
        let results = messages.clone();
        thread::Builder::new().name("board-analysis".to_owned()).spawn(move || {
            for (layout, job) in job_queue {
                let finding = analyzer.run(&layout, job);
                let finding = finding.inspect_err(|cause| tracing::info!("board: {cause}")).ok();
                let _ = results.send(Message::JobEnded(layout.id().to_owned(), finding));
            }
        })?;
        let reader = Self {
            current: project.layout.clone(),
            scope,
            projects: BTreeMap::new(),
            watch: None,
            folders: Vec::new(),
            awaited_hubs: BTreeSet::new(),
            problems: BTreeMap::new(),
            messages: messages.clone(),
            jobs,
            is_job_running: false,
            snapshots,
        };
        thread::Builder::new().name("board".to_owned()).spawn(move || reader.run(&inbox))?;
        Ok(messages)
    }

    fn run(mut self, inbox: &Receiver<Message>) {
        let messages = self.messages.clone();
        let watch = FolderWatch::new(move |path| {
            let _ = messages.send(path.map_or(Message::ChangesMissed, Message::FileChanged));
        });
        self.watch = watch.inspect_err(|cause| self.report_unwatched(cause)).ok();
        self.find_projects();
        loop {
            self.projects.values_mut().for_each(ProjectRuns::update_overlaps);
            self.start_job();
            if self.publish() {
                thread::sleep(MIN_INTERVAL);
            }
            let batch: Vec<_> = inbox.recv().into_iter().chain(inbox.try_iter()).collect();
            if batch.iter().any(|message| matches!(message, Message::Close)) {
                return;
            }
            self.handle(batch);
        }
    }

    fn handle(&mut self, batch: Vec<Message>) {
        let mut changed_runs = BTreeSet::new();
        let mut have_folders_changed = false;
        let mut were_changes_missed = false;
        for message in batch {
            match message {
                Message::FileChanged(path) => {
                    let run = self.run_of_file(&path);
                    have_folders_changed |= run.is_none() && self.affects_folders(&path);
                    changed_runs.extend(run);
                }
                Message::ChangesMissed => were_changes_missed = true,
                Message::HubEnded(key) => {
                    self.awaited_hubs.remove(&key);
                    changed_runs.insert(key);
                }
                Message::JobEnded(project, finding) => {
                    self.is_job_running = false;
                    if let Some((runs, finding)) = self.projects.get_mut(&project).zip(finding) {
                        runs.accept(finding);
                    }
                }
                Message::Close => {}
            }
        }
        if have_folders_changed || were_changes_missed {
            self.find_projects();
        }
        if were_changes_missed {
            let projects: Vec<_> = self.projects.keys().cloned().collect();
            projects.iter().for_each(|project| self.read_project(project));
        }
        for key in changed_runs {
            if self.projects.get_mut(&key.project).is_some_and(|runs| runs.read(&key.run)) {
                self.await_hub(key);
            }
        }
    }

    fn run_of_file(&self, file: &Path) -> Option<RunKey> {
        let run = Layout::run_of_board_file(file)?;
        let mut projects = self.projects.iter();
        let (project, _) =
            projects.find(|(_, runs)| file.parent() == Some(&runs.layout.board_folder()))?;
        Some(RunKey { project: project.clone(), run })
    }

    /// Whether a change to `path` may have added a project, or made or removed a watched folder.
    fn affects_folders(&self, path: &Path) -> bool {
        self.folders.iter().any(|folder| folder.starts_with(path))
            || path.parent() == Some(&self.current.projects_folder())
    }

    /// Finds the board's projects, watches their folders, and reads the projects that weren't
    /// watched before. Watching comes first, so that no change is missed.
    fn find_projects(&mut self) {
        let mut newly_watched = Vec::new();
        loop {
            let folders = match self.scope {
                Scope::Project => vec![self.current.board_folder()],
                Scope::AllProjects => {
                    let of_projects = self.current.all_board_folders().into_iter();
                    of_projects.chain([self.current.projects_folder()]).collect()
                }
            };
            match self.watch.as_mut().map(|watch| watch.set_folders(&folders)) {
                Some(Ok(added)) => newly_watched.extend(added),
                Some(Err(cause)) => self.report_unwatched(&cause),
                None => {}
            }
            // A project may have appeared between listing the folders and watching them.
            if std::mem::replace(&mut self.folders, folders) == self.folders {
                break;
            }
        }
        let others = match self.scope {
            Scope::Project => Vec::new(),
            Scope::AllProjects => Layout::all(self.current.locations()).unwrap_or_default(),
        };
        for layout in [self.current.clone()].into_iter().chain(others) {
            let id = layout.id().to_owned();
            let is_newly_watched = newly_watched.contains(&layout.board_folder());
            if is_newly_watched || !self.projects.contains_key(&id) {
                newly_watched.retain(|folder| *folder != layout.board_folder());
                self.projects.entry(id.clone()).or_insert_with(|| ProjectRuns::new(layout));
                self.read_project(&id);
            }
        }
    }

    fn read_project(&mut self, project: &str) {
        let Some(runs) = self.projects.get_mut(project) else { return };
        match runs.read_all() {
            Ok(live) => {
                self.problems.remove(&Some(project.to_owned()));
                for run in live {
                    self.await_hub(RunKey { project: project.to_owned(), run });
                }
            }
            Err(cause) => drop(self.problems.insert(Some(project.to_owned()), cause.to_string())),
        }
    }

    /// Arranges to be woken when the run's hub ends, because a hub that is killed publishes nothing.
    fn await_hub(&mut self, key: RunKey) {
        let Some(runs) = self.projects.get(&key.project) else { return };
        if self.awaited_hubs.contains(&key) {
            return;
        }
        let messages = self.messages.clone();
        let ended = Message::HubEnded(key.clone());
        if runs.layout.on_hub_end(&key.run, move || drop(messages.send(ended))).is_ok() {
            self.awaited_hubs.insert(key);
        }
    }

    fn report_unwatched(&mut self, cause: &notify::Error) {
        let problem = format!(
            "the board doesn't update, because its files can't be watched: {cause}; on Linux, \
             raise the limits under fs.inotify, or close programs that watch files"
        );
        self.problems.insert(None, problem);
    }

    fn start_job(&mut self) {
        if !self.is_job_running {
            let mut projects = self.projects.values_mut();
            let job =
                projects.find_map(|runs| runs.take_job().map(|job| (runs.layout.clone(), job)));
            self.is_job_running = job.is_some_and(|job| self.jobs.send(job).is_ok());
        }
    }

    /// Sends the board a snapshot, unless nothing in it has changed. Returns whether it did.
    fn publish(&self) -> bool {
        let mut rows: Vec<_> =
            self.projects.values().flat_map(ProjectRuns::rows).cloned().collect();
        rows.sort_unstable_by(|a, b| (position(a), &a.key).cmp(&(position(b), &b.key)));
        let mut spending = BTreeMap::new();
        for DailySpending { day, usage } in self.projects.values().flat_map(ProjectRuns::spending) {
            *spending.entry(day).or_default() += usage;
        }
        let problems = self.problems.values().cloned().collect();
        let snapshot = Snapshot { is_loaded: true, rows, spending, problems };
        self.snapshots.send_if_modified(|known| {
            let is_modified = !known.shows_the_same_as(&snapshot);
            if is_modified {
                *known = snapshot;
            }
            is_modified
        })
    }
}

/// The sort key of a row. See [`Board::rows`](super::Board::rows) for the order.
fn position(row: &Row) -> (Group, bool, i128) {
    let time = match (row.asks.first(), row.group) {
        (Some(ask), _) => ask.opened.as_nanosecond(),
        (None, Group::Queued) => row.started.as_nanosecond(),
        (None, Group::NeedsYou | Group::Working | Group::ReadyToReview | Group::Done) => {
            -row.started.as_nanosecond()
        }
    };
    (row.group, row.asks.is_empty(), time)
}

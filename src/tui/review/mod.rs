//! The state of the review screen: an open diff, with the comments and findings on it.
//!
//! Reading from git happens in background jobs, which `commands::review` starts. A [`DiffOverview`]
//! is read whenever the run's files may have changed, and then the text of the selected file.

mod deliveries;
mod draw;
mod note;
mod selection;

use std::sync::Arc;

pub use self::deliveries::{Deliveries, Delivery};
pub use self::note::Note;
use super::view::{Diff, FileRow};
use crate::engine::Run;
use crate::project::review::{
    DiffTarget, FileText, Location, Notes, NotesFile, PlacedFinding, ReviewDiff, ReviewFile,
};
use crate::project::{self, Project};
use crate::store::RunId;
use crate::turn::Commit;
use crate::workspace::LineMap;

/// One reading of a diff: what is compared, the files that differ, and the reviewers' findings.
pub struct DiffOverview {
    target: DiffTarget,
    pub diff: ReviewDiff,
    files: Vec<ReviewFile>,
    findings: Vec<PlacedFinding>,
}

impl DiffOverview {
    /// Lists the files of `diff`, which shows `target`. It blocks.
    pub fn of(
        diff: ReviewDiff,
        target: DiffTarget,
        run: &Run,
        last_look: Option<&Commit>,
    ) -> project::Result<Self> {
        let files = diff.files(last_look)?;
        let findings = diff.findings(run)?;
        Ok(Self { target, diff, files, findings })
    }
}

/// What it takes to read a review's overview again on another thread.
pub struct OverviewRequest {
    target: DiffTarget,
    last_look: Option<Commit>,
    previous: Arc<DiffOverview>,
}

impl OverviewRequest {
    pub fn read(
        self,
        project: &Project,
        id: &RunId,
        run: &Run,
    ) -> project::Result<Option<DiffOverview>> {
        let Self { target, last_look, previous } = self;
        let diff = ReviewDiff::read(project, id, run, &target, Some(&previous.diff))?;
        diff.map(|found| DiffOverview::of(found, target, run, last_look.as_ref())).transpose()
    }
}

/// What it takes to read the text of one file on another thread.
pub struct FileRequest {
    pub overview: Arc<DiffOverview>,
    pub file: ReviewFile,
    /// The places in the file that comments and findings are about.
    locations: Vec<Location>,
    /// The version of the file that is on the screen, if one is.
    shown_before: Option<Commit>,
}

impl FileRequest {
    pub fn read(&self) -> project::Result<FileText> {
        self.overview.diff.file_text(&self.file, &self.locations, self.shown_before.as_ref())
    }
}

/// The file whose text is on the screen. Commands act on this version, even if a newer overview has
/// arrived.
struct ShownFile {
    request: FileRequest,
    text: FileText,
    /// The comments and findings, in the order of the view's annotations.
    notes: Vec<Note>,
}

/// An open diff of one step or of the whole run.
pub struct Review {
    /// What the operator has asked to see. The overview catches up with it.
    target: DiffTarget,
    overview: Arc<DiffOverview>,
    /// Where the notes are stored. Its address also tells this review from one opened later.
    pub notes_file: Arc<NotesFile>,
    notes: Notes,
    /// The state of the files that "since the last look" is measured from. A step's diff has none.
    last_look: Option<Commit>,
    pub diff: Diff,
    shown: Option<ShownFile>,
    /// Whether the run's files may have changed since the latest overview was requested.
    is_outdated: bool,
    is_reading_overview: bool,
    is_reading_file: bool,
}

impl Review {
    pub fn new(overview: DiffOverview, notes: Notes) -> Self {
        let last_look = match overview.target {
            DiffTarget::Run | DiffTarget::Since(_) => {
                Some(notes.last_look.as_ref().unwrap_or(&overview.diff.to).clone())
            }
            DiffTarget::Step(_) | DiffTarget::Contestant(..) => None,
        };
        let mut review = Self {
            target: overview.target.clone(),
            notes_file: Arc::new(NotesFile::of(&overview.diff)),
            overview: Arc::new(overview),
            notes,
            last_look,
            diff: Diff::default(),
            shown: None,
            is_outdated: false,
            is_reading_overview: false,
            is_reading_file: false,
        };
        review.list_files();
        review
    }

    pub fn notes(&self) -> &Notes {
        &self.notes
    }

    pub fn set_notes(&mut self, notes: Notes) {
        self.notes = notes;
        self.list_files();
        if self.diff.is_loaded() {
            self.show_text(&LineMap::default());
        }
    }

    /// The state of the run's files that is on the screen, unless it is stored as the last look
    /// already. A step's diff doesn't count as a look at the run.
    pub fn unrecorded_look(&self) -> Option<Commit> {
        let shown = &self.overview.diff.to;
        let is_new = self.last_look.is_some() && self.notes.last_look.as_ref() != Some(shown);
        is_new.then(|| shown.clone())
    }

    /// Measures "since the last look" from the state that is on the screen now.
    pub fn restart_last_look(&mut self) {
        if let Some(last_look) = &mut self.last_look {
            *last_look = self.overview.diff.to.clone();
            if let DiffTarget::Since(earlier) = &mut self.target {
                *earlier = last_look.clone();
            }
            self.mark_outdated();
        }
    }

    /// Switches between all changes of the run and those since the last look.
    pub fn toggle_since_last_look(&mut self) {
        self.target = match (&self.target, &self.last_look) {
            (DiffTarget::Run, Some(last_look)) => DiffTarget::Since(last_look.clone()),
            (DiffTarget::Since(_), _) => DiffTarget::Run,
            (DiffTarget::Run, None) | (DiffTarget::Step(_) | DiffTarget::Contestant(..), _) => {
                return;
            }
        };
        self.mark_outdated();
    }

    pub fn mark_outdated(&mut self) {
        self.is_outdated = true;
    }

    /// Returns the request for a new overview if one is due. Only one is read at a time, so a burst
    /// of edits costs at most one more reading.
    pub fn start_reading_overview(&mut self) -> Option<OverviewRequest> {
        if self.is_reading_overview || !std::mem::take(&mut self.is_outdated) {
            return None;
        }
        self.is_reading_overview = true;
        Some(OverviewRequest {
            target: self.target.clone(),
            last_look: self.last_look.clone(),
            previous: self.overview.clone(),
        })
    }

    /// Shows the new overview. Without one, the previous overview stays.
    pub fn finish_reading_overview(&mut self, overview: Option<DiffOverview>) {
        self.is_reading_overview = false;
        if let Some(overview) = overview {
            self.overview = Arc::new(overview);
            self.list_files();
        }
    }

    /// Returns the request for the selected file's text, if that is missing or outdated. Only one
    /// is read at a time, so that holding a key does not start git for every file that it passes.
    pub fn start_reading_file(&mut self) -> Option<FileRequest> {
        let file = self.diff.selected_file()?.clone();
        let notes = self.all_notes().filter(|note| note.location().path == file.path);
        let locations: Vec<_> = notes.map(|note| note.location().clone()).collect();
        let shown = self.shown_file();
        let is_current = shown.is_some_and(|shown| {
            Arc::ptr_eq(&shown.overview, &self.overview) && shown.locations == locations
        });
        if is_current || self.is_reading_file {
            return None;
        }
        let shown_before = shown.map(|shown| shown.overview.diff.to.clone());
        self.is_reading_file = true;
        Some(FileRequest { overview: self.overview.clone(), file, locations, shown_before })
    }

    /// Shows a file's text, unless the selection has moved to another file.
    pub fn finish_reading_file(&mut self, request: FileRequest, text: FileText) {
        self.is_reading_file = false;
        if self.diff.selected_file().is_some_and(|file| file.path == request.file.path) {
            let moved = request.shown_before.as_ref().map(|commit| text.line_map(commit));
            self.shown = Some(ShownFile { request, text, notes: Vec::new() });
            self.show_text(&moved.unwrap_or_default());
        }
    }

    /// The version of the selected file that is on the screen, once its text has been read.
    pub fn shown_file(&self) -> Option<&FileRequest> {
        if self.diff.is_loaded() { self.shown.as_ref().map(|shown| &shown.request) } else { None }
    }

    /// The findings that are still open, and then the comments.
    fn all_notes(&self) -> impl Iterator<Item = Note> {
        let findings = self.overview.findings.iter().filter(|finding| self.notes.is_open(finding));
        let comments = self.notes.comments.iter().cloned().map(Note::Comment);
        findings.cloned().map(Note::Finding).chain(comments)
    }

    /// Fills the view's list of files. The diff of the whole run also lists every unchanged file
    /// that has a comment or a finding.
    fn list_files(&mut self) {
        let paths: Vec<_> = self.all_notes().map(|note| note.location().path.clone()).collect();
        let mut files = self.overview.files.clone();
        if matches!(self.overview.target, DiffTarget::Run) {
            for path in &paths {
                if !files.iter().any(|file| file.path == *path) {
                    files.push(ReviewFile::unchanged(path.clone()));
                }
            }
        }
        let row = |file: ReviewFile| FileRow {
            is_viewed: self.notes.is_viewed(&file),
            annotations: paths.iter().filter(|path| **path == file.path).count(),
            file,
        };
        self.diff.set_files(files.into_iter().map(row).collect());
    }

    /// Passes the shown file's text and notes to the view. `moved` tells how its lines have moved
    /// since the view last got them.
    fn show_text(&mut self, moved: &LineMap) {
        let Some(path) = self.diff.selected_file().map(|file| file.path.clone()) else { return };
        let notes: Vec<_> = self.all_notes().filter(|note| note.location().path == path).collect();
        let Some(shown) = &mut self.shown else { return };
        let diff = &shown.request.overview.diff;
        let annotations: Vec<_> =
            notes.iter().map(|note| note.annotation(diff, &shown.text)).collect();
        self.diff.set_hunks(&shown.text.hunks, &annotations, moved);
        shown.notes = notes;
    }
}

//! The preview of the selected file: its text, or its diff if the run has changed it.

use std::io::{self, Read as _};
use std::path::Path;

use super::entries::{ChangedFile, Entry};
use crate::project::Project;
use crate::text::decode;
use crate::tui::view::Document;

const PREVIEW_BYTES: u64 = 256 << 10;

/// The document beside the list of files, and the entry that it shows.
#[derive(Default)]
pub struct Preview {
    pub document: Document,
    entry: Option<Entry>,
    /// The file whose diff has yet to be requested.
    wanted_diff: Option<ChangedFile>,
    /// Whether a diff is being read. Only one is read at a time, so that holding a key does not
    /// start git for every file that it passes.
    is_loading: bool,
}

impl Preview {
    /// Shows an entry. A new version of the same file keeps the scroll position.
    pub(super) fn show(&mut self, entry: &Entry, project: &Project) {
        if self.entry.as_ref() == Some(entry) {
            return;
        }
        let previous = self.entry.replace(entry.clone());
        if !previous.is_some_and(|previous| previous.is_same_file(entry)) {
            self.document = Document::default();
        }
        self.wanted_diff = None;
        match entry {
            Entry::Heading { .. } => {}
            Entry::Changed(file) => self.wanted_diff = Some(file.clone()),
            Entry::Shared(file) => {
                let document = read(&file.path, project).unwrap_or_else(|cause| {
                    Document::plain(&format!("Can't read this file: {cause}"))
                });
                self.document.replace(document);
            }
        }
    }

    /// Returns the file whose diff the caller should read and pass to [`Preview::finish_loading`].
    pub fn start_loading(&mut self) -> Option<ChangedFile> {
        if self.is_loading {
            return None;
        }
        self.is_loading = self.wanted_diff.is_some();
        self.wanted_diff.take()
    }

    /// Supplies a file's diff. It is ignored if the selection has moved on.
    pub fn finish_loading(&mut self, file: ChangedFile, diff: Document) {
        self.is_loading = false;
        if self.entry == Some(Entry::Changed(file)) {
            self.document.replace(diff);
        }
    }
}

fn read(path: &Path, project: &Project) -> io::Result<Document> {
    let mut bytes = Vec::new();
    let size = std::fs::File::open(path)?.take(PREVIEW_BYTES).read_to_end(&mut bytes)?;
    let text = project.redact(decode(&bytes).into_owned());
    let name = path.to_string_lossy();
    let document = match path.extension().is_some_and(|kind| kind == "md") {
        _ if text.contains('\0') => return Ok(Document::plain("A binary file.")),
        true => Document::markdown(&text),
        false => Document::source(&name, &text),
    };
    Ok(match size as u64 {
        PREVIEW_BYTES => document.then(Document::plain("Only the first 256 KiB are shown.")),
        _ => document,
    })
}

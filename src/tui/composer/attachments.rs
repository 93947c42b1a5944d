//! The files that are attached to a task or a message. Each is read and scaled on another thread,
//! starting when it is attached.

use std::path::PathBuf;

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use futures::FutureExt as _;
use futures::future::{LocalBoxFuture, Shared, try_join_all};
use ratatui::text::Line;

use super::clipboard;
use crate::project::{self, Attachment};
use crate::tui::view::{Appearance, Tone, wrap};
use crate::turn::Content;

/// How [`Attachment::compose`] begins the line that names a picture.
const IMAGE_LINE_START: &str = "[Attached image: ";

/// An attachment that is being read or has been read. The error is a message for the operator.
type Reading = Shared<LocalBoxFuture<'static, Result<Attachment, String>>>;

/// The attachments of one text, in the order in which they were added.
#[derive(Default)]
pub struct Attachments {
    entries: Vec<Entry>,
    /// The files that the operator has removed, although the text still mentions them.
    removed_mentions: Vec<PathBuf>,
    /// The readings that no job has been started for.
    unstarted: Vec<Reading>,
}

struct Entry {
    name: String,
    source: Source,
    reading: Reading,
}

#[derive(PartialEq)]
enum Source {
    /// The file is attached for as long as the text mentions it.
    Mention(PathBuf),
    Dropped(PathBuf),
    Clipboard,
    CommandLine,
}

impl Attachments {
    /// Turns the pictures of composed content back into attachments. Also returns the text without
    /// the lines that name them, because composing it again adds those.
    pub(super) fn split_off_images(content: &Content) -> (String, Self) {
        let mut text = content.text.clone();
        let mut attachments = Self::default();
        for image in content.images.iter().rev() {
            let name = take_last_image_name(&mut text).unwrap_or_else(|| "image".to_owned());
            let base64 = image.base64.clone();
            let attached_name = name.clone();
            let read = move || {
                let bytes = BASE64_STANDARD.decode(base64).unwrap_or_default();
                Attachment::image(&attached_name, &bytes)
            };
            attachments.add(name, Source::CommandLine, on_worker_thread(read));
        }
        attachments.entries.reverse();
        (text, attachments)
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    pub fn names(&self) -> Vec<String> {
        self.entries.iter().map(|entry| entry.name.clone()).collect()
    }

    pub(super) fn add_file(&mut self, path: PathBuf) {
        if !self.has_file(&path) {
            self.read_file(path, Source::Dropped);
        }
    }

    pub fn add_clipboard_image(&mut self) {
        let names = self.names();
        let mut candidates = (1..).map(|number| format!("clipboard-{number}.png"));
        let name = candidates.find(|name| !names.contains(name)).unwrap_or_default();
        let attached_name = name.clone();
        let read = async move {
            let bytes = clipboard::read_image().await.map_err(|cause| cause.to_string())?;
            on_worker_thread(move || Attachment::image(&attached_name, &bytes)).await
        };
        self.add(name, Source::Clipboard, read);
    }

    /// Attaches the files that the text now mentions, and removes those that it no longer does.
    pub(super) fn set_mentioned(&mut self, files: Vec<PathBuf>) {
        self.removed_mentions.retain(|path| files.contains(path));
        self.entries.retain(|entry| match &entry.source {
            Source::Mention(path) => files.contains(path),
            Source::Dropped(_) | Source::Clipboard | Source::CommandLine => true,
        });
        for path in files {
            if !self.has_file(&path) && !self.removed_mentions.contains(&path) {
                self.read_file(path, Source::Mention);
            }
        }
    }

    /// Removes the attachment at this index of [`Self::names`].
    pub fn remove(&mut self, index: usize) {
        if index < self.entries.len()
            && let Source::Mention(path) | Source::Dropped(path) = self.entries.remove(index).source
        {
            self.removed_mentions.push(path);
        }
    }

    /// Forgets the attempts to paste an image that found none. A file that can't be read stays in
    /// the list instead, so that the text is not sent without it by mistake.
    pub fn forget_failed_pastes(&mut self) {
        self.entries.retain(|entry| {
            entry.source != Source::Clipboard || !matches!(entry.reading.peek(), Some(Err(_)))
        });
    }

    pub(super) fn followed_by(mut self, later: Self) -> Self {
        self.entries.extend(later.entries);
        self.removed_mentions.extend(later.removed_mentions);
        self.unstarted.extend(later.unstarted);
        self
    }

    /// Returns the readings that were added since the last call. The caller must poll them.
    pub fn take_unstarted(&mut self) -> Vec<Reading> {
        std::mem::take(&mut self.unstarted)
    }

    /// Joins `text` and the attachments, once all of them have been read.
    pub fn compose(&self, text: String) -> LocalBoxFuture<'static, Result<Content, String>> {
        let readings = try_join_all(self.entries.iter().map(|entry| entry.reading.clone()));
        let compose = async move {
            Attachment::compose(&text, readings.await?).map_err(|cause| cause.to_string())
        };
        compose.boxed_local()
    }

    /// The list of the attachments' names, wrapped to `width`. It has no rows if there are none.
    pub(super) fn rows(&self, width: u16, appearance: &Appearance) -> Vec<Line<'static>> {
        if self.is_empty() {
            return Vec::new();
        }
        let mut line = Line::from(appearance.span(Tone::Muted, "Attached:"));
        for (index, Entry { name, reading, .. }) in self.entries.iter().enumerate() {
            line.push_span(appearance.span(Tone::Muted, if index == 0 { " " } else { ", " }));
            line.push_span(match reading.peek() {
                None => appearance.span(Tone::Muted, format!("{name} (reading)")),
                Some(Ok(_)) => appearance.span(Tone::Accent, name),
                Some(Err(_)) => appearance.span(Tone::Error, format!("{name} (can't be sent)")),
            });
        }
        wrap(&line, width.into())
    }

    fn has_file(&self, file: &PathBuf) -> bool {
        self.entries.iter().any(|entry| {
            matches!(&entry.source, Source::Mention(path) | Source::Dropped(path) if path == file)
        })
    }

    fn read_file(&mut self, path: PathBuf, source: fn(PathBuf) -> Source) {
        let name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        self.add(name, source(path.clone()), on_worker_thread(move || Attachment::read(&path)));
    }

    fn add(
        &mut self,
        name: String,
        source: Source,
        read: impl Future<Output = Result<Attachment, String>> + 'static,
    ) {
        let reading = read.boxed_local().shared();
        self.unstarted.push(reading.clone());
        self.entries.push(Entry { name, source, reading });
    }
}

async fn on_worker_thread(
    read: impl FnOnce() -> project::Result<Attachment> + Send + 'static,
) -> Result<Attachment, String> {
    let outcome = tokio::task::spawn_blocking(read).await.map_err(|panic| panic.to_string())?;
    outcome.map_err(|cause| cause.to_string())
}

/// Removes the last line that names a picture from `text`, and returns that name.
fn take_last_image_name(text: &mut String) -> Option<String> {
    let start = text.rfind(IMAGE_LINE_START)?;
    let line = text[start..].lines().next()?;
    let name = line.strip_prefix(IMAGE_LINE_START)?.strip_suffix(']')?.to_owned();
    text.replace_range(text[..start].trim_end().len()..start + line.len(), "");
    Some(name)
}

//! Reads the files that the operator attaches to a task or a message. These functions block.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use super::{Error, Project, Result, quoted_files};
use crate::markdown::Sections;
use crate::turn::{Content, Image};
use crate::workspace::looks_like_secret;
use crate::{images, text};

const MAX_FILE_BYTES: u64 = 32 << 20;
/// A text file goes into the prompt whole, and this is about 60,000 tokens.
const MAX_TEXT_BYTES: usize = 256 << 10;
/// This many pictures of the largest size still fit into one request to any vendor.
const MAX_IMAGES: usize = 5;

/// A picture or a text file that goes with a task or a message.
#[derive(Clone, Debug, PartialEq)]
pub struct Attachment {
    /// The file's name, without its folder.
    pub name: String,
    body: AttachmentContent,
}

#[derive(Clone, Debug, PartialEq)]
enum AttachmentContent {
    Image(Image),
    Text(String),
}

impl Attachment {
    /// Reads a picture or a text file.
    pub fn read(path: &Path) -> Result<Self> {
        let bytes = read_file(path)?;
        if images::is_image(&bytes) {
            return Self::image(&name_of(path), &bytes);
        }
        let text = text::decode(&bytes);
        if text.contains('\0') {
            return Err(refusal(
                path,
                "is neither text nor a PNG, JPEG, GIF or WebP image; convert it",
            ));
        }
        if text.len() > MAX_TEXT_BYTES {
            return Err(refusal(
                path,
                &format!(
                    "is longer than {} KiB; attach a part, or put it in the project for the agent to search",
                    MAX_TEXT_BYTES >> 10
                ),
            ));
        }
        // A link takes the name of a secret that it leads to, so that it is treated as that secret.
        let target = path.canonicalize().ok().filter(|target| looks_like_secret(target, &bytes));
        let name = name_of(target.as_deref().unwrap_or(path));
        Ok(Self { name, body: AttachmentContent::Text(text.into_owned()) })
    }

    /// Reads a file that must be a picture.
    pub fn read_image(path: &Path) -> Result<Self> {
        Self::image(&name_of(path), &read_file(path)?)
    }

    /// Makes an attachment of an image file's bytes, such as those on the clipboard.
    pub fn image(name: &str, bytes: &[u8]) -> Result<Self> {
        let image =
            images::prepare(bytes).map_err(|cause| Error::Usage(format!("{name} {cause}")))?;
        Ok(Self { name: name.to_owned(), body: AttachmentContent::Image(image) })
    }

    pub fn is_image(&self) -> bool {
        matches!(self.body, AttachmentContent::Image(_))
    }

    /// Joins a text and its attachments. The text names each picture, and quotes each text file.
    pub fn compose(text: &str, attachments: Vec<Self>) -> Result<Content> {
        let mut sections = Sections(text.trim().to_owned());
        let mut images = Vec::new();
        for Self { name, body } in attachments {
            match body {
                AttachmentContent::Image(image) => {
                    images.push(image);
                    sections.plain(&format!("[Attached image: {name}]"));
                }
                AttachmentContent::Text(text) => sections.plain(&quoted_files::quote(&name, &text)),
            }
        }
        if images.len() > MAX_IMAGES {
            return Err(Error::Usage(format!(
                "{} pictures are attached, and one message takes {MAX_IMAGES}; send the rest in another",
                images.len()
            )));
        }
        Ok(Content { text: sections.0, images })
    }
}

impl Project {
    /// The files that `text` names as `@PATH` or `@"PATH"`, and that must be attached for an agent
    /// to see them: pictures, and files outside the project. Agents can read the others themselves.
    /// A mention that can only mean such a file is listed even if there is none, so that a typing
    /// mistake is reported.
    ///
    /// Use this only on what the operator has typed. Text from elsewhere could name any file.
    pub fn mentioned_files(&self, text: &str) -> Vec<PathBuf> {
        let project = &self.catalog.locations.project;
        let is_word_start = |at: &usize| {
            text[..*at].chars().next_back().is_none_or(|c| c.is_whitespace() || c == '(')
        };
        let mut files = Vec::new();
        for at in text.match_indices('@').map(|(at, _)| at).filter(is_word_start) {
            let rest = &text[at + 1..];
            let written = match rest.strip_prefix('"') {
                Some(quoted) => quoted.split('"').next(),
                None => rest.split(char::is_whitespace).next(),
            };
            let written = written.unwrap_or_default();
            let without_punctuation = written.trim_end_matches(['.', ',', ';', ':', '?', '!', ')']);
            let file = [written, without_punctuation]
                .into_iter()
                .map(|path| self.typed_path(path))
                .find(|path| path.is_file());
            let file = match file {
                Some(file) if file.starts_with(project) && !starts_like_image(&file) => continue,
                Some(file) => file,
                None if is_meant_as_file(without_punctuation) => {
                    self.typed_path(without_punctuation)
                }
                None => continue,
            };
            if !files.contains(&file) && !file.is_dir() {
                files.push(file);
            }
        }
        files
    }

    /// The files that were dropped on the terminal, if `pasted` holds nothing but their paths.
    /// Terminals paste a dropped file as its quoted or escaped path, or as a `file://` address.
    pub fn dropped_files(&self, pasted: &str) -> Option<Vec<PathBuf>> {
        let existing = |word: &str| {
            let address = reqwest::Url::parse(word).ok().filter(|url| url.scheme() == "file");
            let path =
                address.and_then(|url| url.to_file_path().ok()).unwrap_or_else(|| word.into());
            (path.is_absolute() && path.is_file()).then_some(path)
        };
        if let Some(path) = existing(pasted.trim()) {
            return Some(vec![path]);
        }
        let words = shlex::split(pasted).filter(|words| !words.is_empty())?;
        words.iter().map(|word| existing(word)).collect()
    }

    /// Resolves a path from the project folder, or from the home folder if it starts with `~/`.
    fn typed_path(&self, path: &str) -> PathBuf {
        let locations = &self.catalog.locations;
        crate::paths::normalize(&match path.strip_prefix("~/") {
            Some(path) => locations.home.join(path),
            None => locations.project.join(path),
        })
    }
}

fn read_file(path: &Path) -> Result<Vec<u8>> {
    let unreadable = |cause| refusal(path, &format!("can't be read ({cause}); check the path"));
    // Opening a pipe or a device could wait for ever.
    let metadata = path.metadata().map_err(unreadable)?;
    if !metadata.is_file() {
        return Err(refusal(path, "is not a regular file; name a picture or a text file"));
    }
    if metadata.len() > MAX_FILE_BYTES {
        return Err(refusal(
            path,
            &format!("is larger than {} MiB; attach a smaller file", MAX_FILE_BYTES >> 20),
        ));
    }
    std::fs::read(path).map_err(unreadable)
}

/// Whether a mention can only be the path of an attachment, unlike `@types/node` or `@alice`.
fn is_meant_as_file(mention: &str) -> bool {
    let mention = mention.to_lowercase();
    ["~/", "../"].iter().any(|start| mention.starts_with(start))
        || [".png", ".jpg", ".jpeg", ".gif", ".webp"].iter().any(|end| mention.ends_with(end))
}

fn starts_like_image(path: &Path) -> bool {
    const SIGNATURE_BYTES: u64 = 16;
    let mut start = Vec::new();
    let read = File::open(path).and_then(|file| file.take(SIGNATURE_BYTES).read_to_end(&mut start));
    read.is_ok() && images::is_image(&start)
}

fn name_of(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

fn refusal(path: &Path, problem: &str) -> Error {
    Error::Usage(format!("{} {problem}", path.display()))
}

//! Reads instruction files, and the files that they import.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use pulldown_cmark::{Event, Parser, Tag, TagEnd, TextMergeStream};

use crate::config::Omission;
use crate::config::source::{self, Source};

const MAX_BYTES: usize = 64 * 1024;
const MAX_IMPORT_DEPTH: usize = 5;

/// The text of one instruction file.
#[derive(Clone, Debug, PartialEq)]
pub struct InstructionFile {
    /// The file's path from the repository's top, or from `~`.
    pub name: String,
    pub text: String,
}

impl InstructionFile {
    /// Joins the files into one text, each under its name.
    pub fn join(files: &[Self]) -> String {
        let named = files.iter().map(|file| format!("Contents of {}:\n\n{}", file.name, file.text));
        let mut text = named.collect::<Vec<_>>().join("\n\n");
        if text.len() > MAX_BYTES {
            text.truncate(text.floor_char_boundary(MAX_BYTES));
            text.push_str("\n[… cut at 64 KiB; read the files for the rest …]");
        }
        text
    }
}

/// Whose files are being read, which decides where their links and imports may lead.
#[derive(Clone, Copy)]
pub(super) enum Owner<'a> {
    /// A repository's files stay inside it. This is its top, free of links.
    Repository(&'a Path),
    /// The user's own may lead anywhere. This is the home folder.
    User(&'a Path),
}

/// Collects instruction files, and skips one whose text it already has.
#[derive(Default)]
pub(super) struct InstructionCollector {
    pub files: Vec<InstructionFile>,
    pub omissions: Vec<Omission>,
    /// The files whose imports have been followed.
    followed: HashSet<PathBuf>,
    texts: HashSet<String>,
    bytes: usize,
}

impl InstructionCollector {
    /// Adds the instruction files that a folder of the repository has.
    pub fn add_folder(&mut self, folder: &Path, owner: Owner<'_>) {
        self.add(&folder.join("AGENTS.md"), owner, 0);
        for name in ["CLAUDE.md", ".claude/CLAUDE.md", "CLAUDE.local.md"] {
            self.add_with_imports(&folder.join(name), owner);
        }
    }

    pub fn add_with_imports(&mut self, path: &Path, owner: Owner<'_>) {
        self.add(path, owner, MAX_IMPORT_DEPTH);
    }

    fn add(&mut self, path: &Path, owner: Owner<'_>, import_depth: usize) {
        let Some(source) = self.read(path, owner) else { return };
        let text = source.text.trim();
        if !text.is_empty() && self.texts.insert(text.to_owned()) {
            self.bytes += text.len();
            self.files
                .push(InstructionFile { name: owner.name(&source.path), text: text.to_owned() });
        }
        if import_depth > 0 && self.followed.insert(source.path.clone()) {
            for import in imports(text) {
                let path = match (import.strip_prefix("~/"), owner, std::env::home_dir()) {
                    (Some(path), Owner::User(home), _) => home.join(path),
                    (Some(path), _, Some(home)) => home.join(path),
                    _ => source.path.with_file_name("").join(&import),
                };
                if !path.is_file() && is_plainly_a_path(&import) {
                    let what = format!("The import `@{import}`");
                    self.omissions.push(Omission::new(what, &source.path, "there is no such file"));
                }
                self.add(&path, owner, import_depth - 1);
            }
        }
    }

    /// Reads a file, or notes why it is left out. Its text goes to a model without any permission
    /// check, so no link or import may lead to a likely secret, and a repository's may not lead
    /// outside it. The result's path is canonical.
    pub fn read(&mut self, path: &Path, owner: Owner<'_>) -> Option<Source> {
        let real = path.canonicalize().ok().filter(|real| real.is_file())?;
        let (Owner::Repository(base) | Owner::User(base)) = owner;
        let inside = real.strip_prefix(base);
        let is_hidden = inside
            .clone()
            .unwrap_or(&real)
            .iter()
            .any(|part| part.as_encoded_bytes().starts_with(b"."));
        let is_key =
            ["pem", "key", "env"].iter().any(|extension| source::has_extension(&real, extension));
        let why = if inside.is_err() && matches!(owner, Owner::Repository(_)) {
            "a file of the project imports it or links to it, and it is outside the repository; \
             import it from ~/.claude/CLAUDE.md"
        } else if is_key || (is_hidden && !source::has_extension(&real, "md")) {
            "it may hold secrets"
        } else if self.bytes > MAX_BYTES {
            "the instructions before it are over 64 KiB already"
        } else {
            // A file in UTF-16 is up to twice as large as its text. The four extra bytes cover a
            // byte order mark and one more character, which shows that the text is too long.
            let bytes = source::read_start(&real, 2 * MAX_BYTES as u64 + 4).ok()?;
            return Some(Source::new(&real, &bytes));
        };
        self.omissions.push(Omission::new("The instructions", &real, why));
        None
    }
}

impl Owner<'_> {
    pub fn name(self, path: &Path) -> String {
        match self {
            Self::Repository(top) => path.strip_prefix(top).unwrap_or(path).display().to_string(),
            Self::User(home) => match path.strip_prefix(home) {
                Ok(inside) => format!("~/{}", inside.display()),
                Err(_) => path.display().to_string(),
            },
        }
    }
}

/// Whether the word after an `@` is meant as a file, unlike `@alice`, `@scope/package` or `@/lib`.
fn is_plainly_a_path(import: &str) -> bool {
    ["~/", "./", "../"].iter().any(|start| import.starts_with(start))
        || ["md", "txt"].iter().any(|extension| source::has_extension(Path::new(import), extension))
}

/// Each `@path` outside code, once.
fn imports(markdown: &str) -> Vec<String> {
    let mut paths = Vec::new();
    let mut in_code = false;
    for event in TextMergeStream::new(Parser::new(markdown)) {
        match event {
            Event::Start(Tag::CodeBlock(_)) => in_code = true,
            Event::End(TagEnd::CodeBlock) => in_code = false,
            Event::Text(text) if !in_code => {
                let named = text
                    .split_whitespace()
                    .filter_map(|word| word.trim_start_matches('(').strip_prefix('@'));
                paths.extend(named.map(|path| {
                    path.trim_end_matches(['.', ',', ';', ':', ')', '!', '?']).to_owned()
                }));
            }
            _ => {}
        }
    }
    let mut seen = HashSet::new();
    paths.retain(|path| seen.insert(path.clone()));
    paths
}

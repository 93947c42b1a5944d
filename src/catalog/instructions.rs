//! What a project tells every agent: its AGENTS.md and CLAUDE.md.

use std::collections::HashSet;
use std::fmt::Write as _;
use std::path::{Path, PathBuf};

use pulldown_cmark::{Event, Parser, Tag, TagEnd, TextMergeStream};

use super::Places;
use super::source::{self, Source};

const MAX_BYTES: usize = 64 * 1024;
const MAX_IMPORT_DEPTH: usize = 5;

/// The files of the repository's top come first, and the project's own last.
pub(super) fn gather(places: &Places) -> Option<String> {
    let roots = places.roots();
    let top = roots.last()?.canonicalize().ok()?;
    let mut pages =
        Pages { top, followed: HashSet::new(), texts: HashSet::new(), joined: String::new() };
    for root in roots.iter().rev() {
        pages.add(&root.join("AGENTS.md"), 0);
        pages.add(&root.join("CLAUDE.md"), MAX_IMPORT_DEPTH);
        pages.add(&root.join(".claude/CLAUDE.md"), MAX_IMPORT_DEPTH);
    }
    let mut text = pages.joined.trim_end().to_owned();
    if text.len() > MAX_BYTES {
        text.truncate(text.floor_char_boundary(MAX_BYTES));
        text.push_str("\n[… cut at 64 KiB; read the files for the rest …]");
    }
    (!text.is_empty()).then_some(text)
}

struct Pages {
    top: PathBuf,
    /// The files whose imports have been followed.
    followed: HashSet<PathBuf>,
    texts: HashSet<String>,
    joined: String,
}

impl Pages {
    fn add(&mut self, path: &Path, import_depth: usize) {
        let Some((real, text)) = self.read(path) else { return };
        if !text.is_empty() && self.texts.insert(text.clone()) {
            let name = real.strip_prefix(&self.top).unwrap_or(&real);
            let _ = write!(self.joined, "Contents of {}:\n\n{text}\n\n", name.display());
        }
        if import_depth > 0 && self.followed.insert(real.clone()) {
            for import in imports(&text) {
                self.add(&real.with_file_name("").join(import), import_depth - 1);
            }
        }
    }

    /// The text goes to a model unasked, so neither a link nor an import may lead outside, or to a likely secret.
    fn read(&self, path: &Path) -> Option<(PathBuf, String)> {
        let real = path.canonicalize().ok()?;
        let inside = real.strip_prefix(&self.top).ok()?;
        let is_hidden = inside.iter().any(|part| part.as_encoded_bytes().starts_with(b"."));
        let is_key =
            ["pem", "key", "env"].iter().any(|extension| source::has_extension(&real, extension));
        let is_private = is_key || (is_hidden && !source::has_extension(&real, "md"));
        if is_private || self.joined.len() > MAX_BYTES + 2 {
            return None;
        }
        // UTF-16 takes two bytes for one.
        let bytes = source::read_start(&real, 2 * MAX_BYTES as u64 + 4).ok()?;
        let text = Source::new(&real, &bytes).text.trim().to_owned();
        Some((real, text))
    }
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

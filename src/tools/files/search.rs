//! The Glob and Grep tools.

use std::fmt::Write as _;
use std::io;
use std::path::Path;

use globset::GlobBuilder;
use grep_regex::{RegexMatcher, RegexMatcherBuilder};
use grep_searcher::{BinaryDetection, Searcher, SearcherBuilder, Sink, SinkContext, SinkMatch};
use ignore::overrides::{Override, OverrideBuilder};
use ignore::types::{Types, TypesBuilder};
use tokio_util::sync::CancellationToken;

use super::path_policy::{PathPolicy, ResolvedPath};
use super::read::{self, MAX_FILE_BYTES};
use super::walk::{WalkEntry, walk};
use crate::permissions::{Rule, Tool};
use crate::text;
use crate::tools::MAX_OUTPUT_BYTES;
use crate::tools::args::Args;

/// The most notes about skipped files that one search adds to its results.
const MAX_NOTES: usize = 10;

const DEFAULT_LINES: usize = 500;
const MAX_LINE_BYTES: usize = 500;
const MAX_CONTEXT_LINES: usize = 100;

/// A Glob call whose arguments have been checked.
pub(in crate::tools) struct Glob {
    pub folder: ResolvedPath,
    pattern: globset::GlobMatcher,
    /// How many folders deep a match can lie, unless the pattern has `**`.
    depth: Option<usize>,
}

impl Glob {
    pub fn new(args: &Args<'_>, policy: &PathPolicy) -> Result<Self, String> {
        let full_pattern = args.text("pattern")?;
        // The pattern's leading folders say where to look, so it may be absolute.
        let fixed = &full_pattern
            [..full_pattern.find(['*', '?', '[', '{', '\\']).unwrap_or(full_pattern.len())];
        let (lead, pattern) = full_pattern.split_at(fixed.rfind('/').map_or(0, |slash| slash + 1));
        let folder = Path::new(args.optional_text("path")?.unwrap_or_default()).join(lead);
        let glob = GlobBuilder::new(if pattern.is_empty() { "*" } else { pattern })
            .literal_separator(true)
            .build()
            .map_err(|error| format!("The pattern is no glob: {}. Correct it.", error.kind()))?;
        Ok(Self {
            folder: policy.check_access(Tool::Glob, &folder.to_string_lossy())?,
            pattern: glob.compile_matcher(),
            depth: (!pattern.contains("**")).then(|| pattern.split('/').count()),
        })
    }

    pub fn run(&self, policy: &PathPolicy, cancel: &CancellationToken) -> Result<String, String> {
        let mut page = OutputPage::new(0, DEFAULT_LINES);
        for entry in entries(&self.folder, self.depth, policy, cancel)? {
            let inner = entry.path.strip_prefix(&self.folder.real).unwrap_or(&entry.path);
            // Models use `*` to list a folder, so a pattern without `**` matches folders too.
            let is_folder = entry.kind.is_dir();
            if entry.depth == 0
                || (is_folder && self.depth.is_none())
                || !self.pattern.is_match(inner)
            {
                continue;
            }
            let resolved = policy.resolve_walked(&self.folder, &entry.path);
            let open = policy.denial(Tool::Glob, &resolved).is_none()
                && policy.is_granted(Tool::Glob, &resolved);
            if open
                && !page.push(&format!("{}{}", resolved.shown, if is_folder { "/" } else { "" }))
            {
                return Ok(page.text + "[More files match. Narrow the pattern or the path.]");
            }
        }
        Ok(if page.text.is_empty() { "No files match.".into() } else { page.text })
    }
}

#[derive(Clone, Copy, PartialEq)]
enum OutputMode {
    Files,
    Content,
    Count,
}

/// A Grep call whose arguments have been checked.
pub(in crate::tools) struct Grep {
    pub start: ResolvedPath,
    matcher: RegexMatcher,
    searcher: SearcherBuilder,
    glob: Override,
    types: Types,
    mode: OutputMode,
    page: OutputPage,
}

impl Grep {
    pub fn new(args: &Args<'_>, policy: &PathPolicy) -> Result<Self, String> {
        let start = policy.check_access(Tool::Grep, args.optional_text("path")?.unwrap_or("."))?;
        let mode = match args.optional_text("output_mode")? {
            None | Some("files_with_matches") => OutputMode::Files,
            Some("content") => OutputMode::Content,
            Some("count") => OutputMode::Count,
            Some(_) => {
                return Err("`output_mode` must be files_with_matches, content or count.".into());
            }
        };
        let multiline = args.flag("multiline")?;
        let matcher = RegexMatcherBuilder::new()
            .case_insensitive(args.flag("-i")?)
            .multi_line(true)
            .dot_matches_new_line(multiline)
            .crlf(true)
            .line_terminator(None)
            .build(args.text("pattern")?)
            .map_err(|error| {
                format!("{error}\nPut a backslash before a literal `(`, `[` or `{{`.")
            })?;
        let around = args.number("-C")?.or(args.number("context")?);
        let context =
            |key| args.number(key).map(|n| n.or(around).unwrap_or(0).min(MAX_CONTEXT_LINES));
        let mut searcher = SearcherBuilder::new();
        searcher
            .binary_detection(BinaryDetection::quit(0))
            .heap_limit(Some(MAX_FILE_BYTES as usize))
            .multi_line(multiline)
            .before_context(context("-B")?)
            .after_context(context("-A")?);

        let bad = |error| format!("Can't choose files by that: {error}. Try a `glob` like `*.rs`.");
        let mut glob = OverrideBuilder::new(&start.real);
        if let Some(pattern) = args.optional_text("glob")? {
            let inner = pattern.strip_prefix(&format!("{}/", start.shown));
            glob.add(inner.unwrap_or(pattern)).map_err(bad)?;
        }
        let mut types = TypesBuilder::new();
        if let Some(name) = args.optional_text("type")? {
            types.add_defaults().select(name);
        }
        let lines = args.number("head_limit")?.filter(|lines| *lines > 0).unwrap_or(DEFAULT_LINES);
        let page = OutputPage::new(args.number("offset")?.unwrap_or(0), lines);
        let glob = glob.build().map_err(bad)?;
        let types = types.build().map_err(bad)?;
        Ok(Self { start, matcher, searcher, glob, types, mode, page })
    }

    pub fn run(
        mut self,
        policy: &PathPolicy,
        cancel: &CancellationToken,
    ) -> Result<String, String> {
        let mut searcher = self.searcher.build();
        let mut notes = OutputPage::new(0, MAX_NOTES);
        let start = self.start.clone();
        for entry in entries(&start, None, policy, cancel)? {
            let is_dir = false;
            let unwanted = self.glob.matched(&entry.path, is_dir).is_ignore()
                || self.types.matched(&entry.path, is_dir).is_ignore();
            if unwanted || !entry.kind.is_file() {
                continue;
            }
            let resolved = policy.resolve_walked(&self.start, &entry.path);
            if policy.denial(Tool::Grep, &resolved).is_some()
                || !policy.is_granted(Tool::Grep, &resolved)
            {
                continue;
            }
            // If the ask rule covers the search's start, the operator has already allowed it.
            let is_permitted = |rule: &&Rule| rule.covers_path(&self.start.real, &policy.roots);
            if let Some(rule) =
                policy.ask_rule(Tool::Grep, &resolved).filter(|rule| !is_permitted(rule))
            {
                notes.push(&format!(
                    "[Skipped `{}`: the rule `{rule}` says to ask.]",
                    resolved.shown
                ));
            } else if policy.is_secret(&resolved) {
                notes.push(&format!("[Skipped `{}`: it may hold secrets.]", resolved.shown));
            } else if let Err(error) = self.search(&mut searcher, &resolved) {
                notes.push(&format!("[Skipped `{}`: {error}.]", resolved.shown));
            }
            if self.page.is_cut {
                let next = self.page.seen;
                notes.text +=
                    &format!("[There is more. Narrow the search, or go on with offset {next}.]");
                break;
            }
        }
        let found = if self.page.text.is_empty() { "No matches.\n" } else { &self.page.text };
        Ok(format!("{found}{}", notes.text))
    }

    fn search(&mut self, searcher: &mut Searcher, resolved: &ResolvedPath) -> io::Result<()> {
        let path = &resolved.shown;
        let mut sink = MatchSink { path, mode: self.mode, page: &mut self.page, count: 0 };
        searcher.search_file(&self.matcher, &resolved.open()?, &mut sink)?;
        match (self.mode, sink.count) {
            (OutputMode::Content, _) | (_, 0) => {}
            (OutputMode::Files, _) => {
                self.page.push(path);
            }
            (OutputMode::Count, count) => {
                self.page.push(&format!("{path}:{count}"));
            }
        }
        Ok(())
    }
}

/// Receives the matches in one file.
struct MatchSink<'a> {
    path: &'a str,
    mode: OutputMode,
    page: &'a mut OutputPage,
    count: usize,
}

impl MatchSink<'_> {
    /// Adds lines to the output in content mode, and returns whether there is room for more.
    fn show(&mut self, bytes: &[u8], first: Option<u64>, mark: char) -> bool {
        self.mode != OutputMode::Content
            || text::decode(bytes).lines().zip(first.unwrap_or(1)..).all(|(line, number)| {
                let line = read::clip(line, MAX_LINE_BYTES);
                self.page.push(&format!("{}{mark}{number}{mark}{line}", self.path))
            })
    }
}

impl Sink for MatchSink<'_> {
    type Error = io::Error;

    fn matched(&mut self, _: &Searcher, hit: &SinkMatch<'_>) -> io::Result<bool> {
        self.count += 1;
        Ok(self.mode != OutputMode::Files && self.show(hit.bytes(), hit.line_number(), ':'))
    }

    fn context(&mut self, _: &Searcher, line: &SinkContext<'_>) -> io::Result<bool> {
        Ok(self.show(line.bytes(), line.line_number(), '-'))
    }
}

/// One page of a search's output. It skips the lines before its window, and is cut after it.
struct OutputPage {
    text: String,
    window: std::ops::Range<usize>,
    seen: usize,
    is_cut: bool,
}

impl OutputPage {
    fn new(skip: usize, lines: usize) -> Self {
        Self {
            text: String::new(),
            window: skip..skip.saturating_add(lines),
            seen: 0,
            is_cut: false,
        }
    }

    /// Adds a line, and returns whether there was room for it.
    fn push(&mut self, line: &str) -> bool {
        self.is_cut = self.seen >= self.window.end || self.text.len() >= MAX_OUTPUT_BYTES;
        if !self.is_cut {
            if self.window.contains(&self.seen) {
                let _ = writeln!(self.text, "{line}");
            }
            self.seen += 1;
        }
        !self.is_cut
    }
}

/// The files and folders that a search visits. Ignore files count only in the workspace, because
/// the shared folders are hidden from git but not from agents.
fn entries(
    start: &ResolvedPath,
    depth: Option<usize>,
    policy: &PathPolicy,
    cancel: &CancellationToken,
) -> Result<impl Iterator<Item = WalkEntry>, String> {
    start.real.metadata().map_err(|error| read::unreadable(start, &error))?;
    let heeds_ignores = start.root == policy.workspace;
    let keep = move |entry: &WalkEntry| {
        let is_ignored =
            entry.name() == ".git" || (heeds_ignores && entry.ignore_match.is_ignore());
        !is_ignored && depth.is_none_or(|depth| entry.depth <= depth)
    };
    Ok(walk(start, keep).take_while(|_| !cancel.is_cancelled()))
}

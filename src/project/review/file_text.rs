//! The lines of one file that a review shows: its hunks, and the unchanged lines that comments and
//! findings are about.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use super::{Extent, FilePath, Location, ReviewDiff, ReviewFile};
use crate::project::Result;
use crate::text;
use crate::turn::Commit;
use crate::workspace::{HunkRange, LineMap};

/// How many lines are shown before and after an unchanged line that has a comment or a finding.
const CONTEXT_LINES: usize = 3;

/// What a review shows of one file.
#[derive(Default)]
pub struct FileText {
    /// Redacted unified hunks. Those that only show unchanged lines have no added or removed line.
    pub hunks: String,
    /// How the file's lines have moved since each of some other commits.
    line_maps: BTreeMap<Commit, LineMap>,
}

impl FileText {
    /// How the lines have moved from `commit` to the version that is shown. The result is only
    /// meaningful for that version itself, and for the commits that this text was read for.
    pub fn line_map(&self, commit: &Commit) -> LineMap {
        self.line_maps.get(commit).cloned().unwrap_or_default()
    }
}

impl ReviewDiff {
    /// Reads a file's hunks, together with the lines at `locations`. It also works out how the
    /// lines have moved since the commit of each location, and since `shown_before`.
    pub fn file_text(
        &self,
        file: &ReviewFile,
        locations: &[Location],
        shown_before: Option<&Commit>,
    ) -> Result<FileText> {
        if file.path.is_whole_project() {
            return Ok(FileText::default());
        }
        let mut text = FileText::default();
        let commits: BTreeSet<_> =
            locations.iter().map(|location| &location.commit).chain(shown_before).collect();
        for commit in commits {
            let line_map = self.repo.line_map(commit, &self.to, file.path.real())?;
            text.line_maps.insert(commit.clone(), line_map);
        }
        let mut hunks = match &file.change {
            Some(change) if change.binary => return Ok(text),
            Some(change) => self.repo.file_diff(&self.from, &self.to, change)?,
            None => String::new(),
        };
        let noted_line = |location: &Location| match location.extent {
            Extent::Lines(lines) => Some(text.line_map(&location.commit).line(lines.last) - 1),
            Extent::WholeFile | Extent::RemovedLines(_) => None,
        };
        let shown: Vec<_> = hunks.lines().filter_map(HunkRange::parse).collect();
        let mut hidden: BTreeSet<_> = locations.iter().filter_map(noted_line).collect();
        hidden.retain(|line| !shown.iter().any(|hunk| hunk.new.contains(line)));
        if !hidden.is_empty() {
            let contents = self.text_of(&self.to, &file.path)?;
            hunks = with_unchanged_lines(&hunks, &contents.lines().collect::<Vec<_>>(), &hidden);
        }
        text.hunks = self.project.redact(self.marker_labels.apply(&hunks));
        Ok(text)
    }

    /// The text of a file, which is not redacted. It is empty if the commit has no regular file at
    /// that path.
    pub(super) fn text_of(&self, commit: &Commit, path: &FilePath) -> Result<String> {
        if !self.repo.has_regular_file(commit, path.real())? {
            return Ok(String::new());
        }
        Ok(text::decode(&self.repo.contents(commit, path.real().as_os_str())?).into_owned())
    }
}

/// Inserts hunks of unchanged lines between `hunks`, so that the `wanted` indices of the new file's
/// `lines` are shown too.
fn with_unchanged_lines(hunks: &str, lines: &[&str], wanted: &BTreeSet<usize>) -> String {
    let mut text = String::new();
    let mut previous = HunkRange { old: 0..0, new: 0..0 };
    for line in hunks.split_inclusive('\n') {
        if let Some(hunk) = HunkRange::parse(line) {
            text += &unchanged_hunks(&previous, hunk.new.start, lines, wanted);
            previous = hunk;
        }
        text += line;
    }
    text + &unchanged_hunks(&previous, lines.len(), lines, wanted)
}

/// Formats the `wanted` lines that lie after the hunk `previous` and before the index `end`.
fn unchanged_hunks(
    previous: &HunkRange,
    end: usize,
    lines: &[&str],
    wanted: &BTreeSet<usize>,
) -> String {
    let gap = previous.new.end..end.min(lines.len());
    let mut ranges: Vec<Range<usize>> = Vec::new();
    for line in wanted.iter().filter(|line| gap.contains(line)) {
        let start = line.saturating_sub(CONTEXT_LINES).max(gap.start);
        let end = (line + 1 + CONTEXT_LINES).min(gap.end);
        match ranges.last_mut() {
            Some(last) if last.end >= start => last.end = end,
            Some(_) | None => ranges.push(start..end),
        }
    }
    let hunk = |range: Range<usize>| {
        let old_first = previous.old.end + (range.start - gap.start) + 1;
        let (new_first, count) = (range.start + 1, range.len());
        let body: String = lines[range].iter().map(|line| format!(" {line}\n")).collect();
        format!("@@ -{old_first},{count} +{new_first},{count} @@ unchanged\n{body}")
    };
    ranges.into_iter().map(hunk).collect()
}

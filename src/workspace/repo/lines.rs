//! Follows the lines of a file through history: where they have moved, and which commit wrote them.

use std::ops::Range;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::Repo;
use super::diff::only_file;
use crate::text;
use crate::turn::Commit;
use crate::workspace::error::Result;

/// Consecutive lines of a file. Lines are numbered from 1, and both ends are included.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LineRange {
    pub first: usize,
    pub last: usize,
}

impl LineRange {
    pub fn single(line: usize) -> Self {
        Self { first: line, last: line }
    }

    /// The positions of these lines in a list of the file's lines.
    pub fn indices(self) -> Range<usize> {
        self.first.saturating_sub(1)..self.last
    }
}

/// The lines that one hunk covers in the old file and in the new file, as indices from 0.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HunkRange {
    pub old: Range<usize>,
    pub new: Range<usize>,
}

impl HunkRange {
    /// Reads the `@@` line that begins a hunk. Any other line of a diff gives `None`.
    pub fn parse(line: &str) -> Option<Self> {
        let (ranges, _) = line.strip_prefix("@@ -")?.split_once(" @@")?;
        let (old, new) = ranges.split_once(" +")?;
        Some(Self { old: parse_range(old)?, new: parse_range(new)? })
    }
}

/// Reads `START,COUNT` or `START`. For an empty range, git gives the number of the line before it.
fn parse_range(range: &str) -> Option<Range<usize>> {
    let (start, count) = range.split_once(',').unwrap_or((range, "1"));
    let (start, count): (usize, usize) = (start.parse().ok()?, count.parse().ok()?);
    let start = if count == 0 { start } else { start.checked_sub(1)? };
    Some(start..start.checked_add(count)?)
}

/// Translates the line numbers of one version of a file into those of another version. The default
/// value is for two versions that are the same.
#[derive(Clone, Debug, Default)]
pub struct LineMap {
    /// The changes in order, without context lines.
    changes: Vec<HunkRange>,
}

impl LineMap {
    /// The new number of a line. A line that was replaced maps to its replacement, and one that was
    /// removed maps to the line after it.
    pub fn line(&self, line: usize) -> usize {
        let index = line.saturating_sub(1);
        let moved = match self.changes.iter().rfind(|change| change.old.start <= index) {
            None => index,
            Some(HunkRange { old, new }) if old.contains(&index) => {
                new.start + (index - old.start).min(new.len().saturating_sub(1))
            }
            Some(HunkRange { old, new }) => new.end.saturating_add(index - old.end),
        };
        moved.saturating_add(1)
    }

    pub fn range(&self, lines: LineRange) -> LineRange {
        LineRange { first: self.line(lines.first), last: self.line(lines.last) }
    }

    /// Whether any of these lines was changed or removed, or a line was inserted between them.
    pub fn changes(&self, lines: LineRange) -> bool {
        let lines = lines.indices();
        self.changes
            .iter()
            .any(|HunkRange { old, .. }| old.start < lines.end && lines.start < old.end)
    }
}

/// Some lines of a file, as indices from 0, and the commit that last changed them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BlamedLines {
    pub commit: Commit,
    pub lines: Range<usize>,
}

impl Repo {
    /// Tells how the lines of the file at `path` move from one commit to another.
    pub fn line_map(&self, from: &Commit, to: &Commit, path: &Path) -> Result<LineMap> {
        if from == to {
            return Ok(LineMap::default());
        }
        let diff = ["diff-tree", "-r", "--no-renames", "--unified=0", &from.0, &to.0, "--"];
        let patch = self.git.command(diff).args(only_file(path)).bytes()?;
        Ok(LineMap { changes: text::decode(&patch).lines().filter_map(HunkRange::parse).collect() })
    }

    /// Finds the commit that last changed each line of a file. The list is empty if `commit` has no
    /// such file.
    pub fn blame(&self, commit: &Commit, path: &Path) -> Result<Vec<BlamedLines>> {
        if self.entry(commit, path)?.is_none() {
            return Ok(Vec::new());
        }
        let blame = self.git.command(["blame", "--incremental", "--no-textconv", &commit.0, "--"]);
        Ok(blame.args([path]).text()?.lines().filter_map(parse_blamed_lines).collect())
    }
}

/// Reads `COMMIT SOURCE_LINE LINE COUNT`. The other lines of git's output begin with a keyword.
fn parse_blamed_lines(line: &str) -> Option<BlamedLines> {
    let [commit, _, first, count] = line.split(' ').collect::<Vec<_>>().try_into().ok()?;
    let commit = Commit::try_from(commit.to_owned()).ok()?;
    Some(BlamedLines { commit, lines: parse_range(&format!("{first},{count}"))? })
}

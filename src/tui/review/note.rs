//! Comments and findings, and how they are shown between the lines of a diff.

use crate::project::review::{Comment, Extent, FileText, Location, PlacedFinding, ReviewDiff};
use crate::protocol::RatingLevel;
use crate::tui::view::{Annotation, LineNumber, Tone};

/// Something that is said about a place in the diff.
#[derive(Clone)]
pub enum Note {
    Comment(Comment),
    Finding(PlacedFinding),
}

impl Note {
    pub(super) fn location(&self) -> &Location {
        match self {
            Self::Comment(comment) => &comment.location,
            Self::Finding(finding) => &finding.location,
        }
    }

    /// Places the note in the `text` of its file. The lines may have moved since it was written.
    pub(super) fn annotation(&self, diff: &ReviewDiff, text: &FileText) -> Annotation {
        let Location { path, commit, extent } = self.location();
        let (after, place) = match *extent {
            Extent::WholeFile if path.is_whole_project() => (None, "the whole change".to_owned()),
            Extent::WholeFile => (None, extent.to_string()),
            Extent::RemovedLines(lines) => {
                let has_same_numbers = *commit == diff.from;
                (has_same_numbers.then_some(LineNumber::Old(lines.last)), extent.to_string())
            }
            Extent::Lines(lines) => {
                let line_map = text.line_map(commit);
                let current = line_map.range(lines);
                let remark = if line_map.changes(lines) { " (changed since)" } else { "" };
                (Some(LineNumber::New(current.last)), format!("{}{remark}", Extent::Lines(current)))
            }
        };
        let (tone, kind, text) = match self {
            Self::Comment(comment) => (Tone::Accent, "Your comment".to_owned(), &comment.text),
            Self::Finding(PlacedFinding { severity, reviewer, text, .. }) => {
                let tone = match severity {
                    RatingLevel::High => Tone::Error,
                    RatingLevel::Medium | RatingLevel::Low => Tone::Warning,
                };
                (tone, format!("{severity} finding by {reviewer}"), text)
            }
        };
        Annotation { after, tone, heading: format!("{kind} on {place}"), text: text.clone() }
    }
}

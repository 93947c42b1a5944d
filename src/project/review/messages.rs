//! Turns the operator's comments into one message for each agent that wrote the commented lines.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::path::Path;

use super::{Comment, CommentId, Extent, FilePath, Location, ReviewDiff};
use crate::engine::{Run, Step, StepId};
use crate::markdown;
use crate::project::{Error, Result};
use crate::text::{count, cut_middle, escape_controls};
use crate::turn::Commit;
use crate::workspace::{BlamedLines, LineRange};

/// A longer quotation loses its middle.
const MAX_QUOTE_BYTES: usize = 8 << 10;

/// The comments that go to one agent, and the message that carries them.
#[derive(Clone, Debug)]
pub struct CommentMessage {
    /// The step whose conversation the message continues.
    pub step: StepId,
    pub agent: String,
    /// Each comment, with the file and the lines that it is about.
    pub comments: Vec<(CommentId, String)>,
    pub text: String,
}

/// A comment as it appears in a message.
struct Section {
    comment: CommentId,
    place: String,
    body: String,
}

impl ReviewDiff {
    /// Groups comments by the agent that wrote their lines, and writes a message for each agent.
    /// Line numbers are given as they are in this diff.
    ///
    /// A comment on lines by several agents goes to the one that wrote most of them. A comment on
    /// removed lines goes to the agent that removed them, and any other to the run's lead.
    pub fn messages(&self, run: &Run, comments: &[Comment]) -> Result<Vec<CommentMessage>> {
        let mut sections: BTreeMap<StepId, Vec<Section>> = BTreeMap::new();
        let mut blames: BTreeMap<&Path, Vec<BlamedLines>> = BTreeMap::new();
        for comment in comments {
            let Location { path, commit, extent } = &comment.location;
            let mut main_author = |lines| -> Result<_> {
                let blame = match blames.entry(path.real()) {
                    Entry::Occupied(known) => known.into_mut(),
                    Entry::Vacant(new) => new.insert(self.repo.blame(&self.to, path.real())?),
                };
                Ok(self.main_author(run, blame, lines))
            };
            let (extent, author, remark) = match *extent {
                Extent::Lines(lines) => {
                    let line_map = self.repo.line_map(commit, &self.to, path.real())?;
                    let current = line_map.range(lines);
                    let remark = if line_map.changes(lines) {
                        "These lines have changed since the comment was written.\n\n"
                    } else {
                        ""
                    };
                    (Extent::Lines(current), main_author(current)?, remark)
                }
                Extent::WholeFile if !path.is_whole_project() => {
                    let all = LineRange { first: 1, last: usize::MAX };
                    (*extent, main_author(all)?, "")
                }
                Extent::RemovedLines(lines) => {
                    (*extent, self.remover(run, &comment.location, lines)?, "")
                }
                Extent::WholeFile => (*extent, None, ""),
            };
            let recipient = author.or_else(|| Some(run.lead()?.id)).ok_or_else(|| {
                Error::Usage("this run has no agent to send the comments to".to_owned())
            })?;
            sections.entry(recipient).or_default().push(Section {
                comment: comment.id,
                place: self.describe(path, extent),
                body: format!("{remark}{}{}", self.quotation(comment)?, comment.text.trim()),
            });
        }
        Ok(sections.into_iter().map(|(step, sections)| message(&run[step], sections)).collect())
    }

    /// The step that a message reaches in the conversation that wrote most of these lines, if an
    /// agent wrote any of them.
    fn main_author(&self, run: &Run, blame: &[BlamedLines], lines: LineRange) -> Option<StepId> {
        let wanted = lines.indices();
        let mut written: BTreeMap<StepId, usize> = BTreeMap::new();
        for blamed in blame {
            let overlap = blamed.lines.start.max(wanted.start)..blamed.lines.end.min(wanted.end);
            if !overlap.is_empty()
                && let Some(author) = self.author(run, &blamed.commit)
            {
                *written.entry(run.recipient(author).id).or_default() += overlap.len();
            }
        }
        written.into_iter().max_by_key(|(_, lines)| *lines).map(|(step, _)| step)
    }

    /// The step that a message reaches in the conversation that removed these lines of `location`,
    /// if an agent removed them.
    fn remover(&self, run: &Run, location: &Location, lines: LineRange) -> Result<Option<StepId>> {
        let are_gone_in = |commit: &Commit| -> Result<bool> {
            Ok(self.repo.line_map(&location.commit, commit, location.path.real())?.changes(lines))
        };
        let changed_file = |step: &Step| {
            step.history.changes.iter().any(|change| change.files.contains(&location.path.shown))
        };
        for step in
            run.result_steps().filter(|step| step.spec.kind.is_agent() && changed_file(step))
        {
            if let Some((before, after)) = step.range()
                && are_gone_in(after)?
                && !are_gone_in(before)?
            {
                return Ok(Some(run.recipient(step).id));
            }
        }
        Ok(None)
    }

    /// The agent's step that made a commit. Merges and the operator's edits have none.
    fn author<'a>(&self, run: &'a Run, commit: &Commit) -> Option<&'a Step> {
        let made_commit = |step: &&Step| {
            let mut changes = step.history.changes.iter();
            self.in_progress.get(commit) == Some(&step.id)
                || changes.any(|change| change.after == *commit && change.before != *commit)
        };
        run.live_steps().find(made_commit).filter(|step| step.spec.kind.is_agent())
    }

    /// Names a place on one line, with the path as an agent would write it.
    fn describe(&self, path: &FilePath, extent: Extent) -> String {
        if path.is_whole_project() {
            return "The whole change".to_owned();
        }
        let path = self.project.redact(self.path_from_project(path.real()).display().to_string());
        extent.describe_in(&escape_controls(&path).replace('\n', "\\n"))
    }

    /// The commented lines as a code block with an empty line after it, or nothing if the comment
    /// has no lines or they are blank.
    fn quotation(&self, comment: &Comment) -> Result<String> {
        let Location { path, commit, extent } = &comment.location;
        let (language, code) = match (&comment.quote, extent) {
            (Some(quote), _) => ("diff", quote.clone()),
            (None, Extent::Lines(lines)) => {
                let (text, wanted) = (self.text_of(commit, path)?, lines.indices());
                let quoted = text.split_inclusive('\n').skip(wanted.start).take(wanted.len());
                ("", self.project.redact(quoted.collect()))
            }
            (None, Extent::WholeFile | Extent::RemovedLines(_)) => return Ok(String::new()),
        };
        let code = cut_middle(code.trim_end_matches(['\r', '\n']), MAX_QUOTE_BYTES);
        let block = markdown::fenced(language, &code);
        Ok(if block.is_empty() { block } else { block + "\n\n" })
    }
}

fn message(recipient: &Step, sections: Vec<Section>) -> CommentMessage {
    let mut text = format!("Address {} from my review.", count(sections.len(), "comment"));
    let mut comments = Vec::new();
    for Section { comment, place, body } in sections {
        text += &format!("\n\n### {place}\n\n{body}");
        comments.push((comment, place));
    }
    CommentMessage { step: recipient.id, agent: recipient.name().to_owned(), comments, text }
}

//! The operator's line-by-line review of a run's changes. These functions block.
//!
//! | Part | Its job |
//! |---|---|
//! | `diff` | Chooses the two commits that are compared, and lists the files that differ |
//! | `file_text` | Reads the lines of one file that the review shows |
//! | `conflict_markers` | Names the sides of a conflict after the steps that wrote them |
//! | `notes` | Stores comments, viewed files and the last look |
//! | `findings` | Places a reviewer's findings in the files |
//! | `messages` | Turns comments into messages for the agents that wrote the lines |
//! | `edits` | Drops a change from the result, and finds a line in the result for an editor |

mod conflict_markers;
mod diff;
mod edits;
mod file_text;
mod findings;
mod messages;
mod notes;

pub use diff::{DiffTarget, FilePath, ReviewDiff, ReviewFile};
pub use edits::EditorTarget;
pub use file_text::FileText;
pub use findings::{FindingId, PlacedFinding};
pub use messages::CommentMessage;
pub use notes::{Comment, CommentId, Extent, Location, Notes, NotesFile};

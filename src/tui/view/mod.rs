//! The widgets that make up the screen. A view draws what it is given: it does no I/O, handles no
//! keys and reads no clock. Only [`Theme::load`] and [`Theme::names`] touch the disk.
//!
//! Every `draw` fills the area that it is given, at any size from 0×0. A view with state remembers
//! where it last drew, so `hit` and `click` take a position on the screen.
//!
//! | For | Use |
//! |---|---|
//! | Styles and symbols | An [`Appearance`], made from a [`Theme`] and a [`Terminal`] |
//! | Untrusted text | [`clean`] strips escapes; [`reveal`] spells them out, for what awaits approval. [`put`], [`fit`], [`wrap`] and [`Panel`] never let one through |
//! | A run | A [`Scene`], drawn by [`Graph`] and [`Steps`] |
//! | Text that scrolls | [`Document`], on which [`Transcript`] and [`Diff`] are built |

mod appearance;
mod chrome;
mod color;
mod diff;
mod document;
mod figures;
mod glyphs;
mod graph;
mod line;
mod scene;
mod steps;
mod theme;
mod timeline;
mod transcript;

pub use appearance::{Appearance, Colors, SPINNER_INTERVAL, Terminal};
pub use chrome::{Panel, empty, scrollbar};
pub use diff::{Diff, FileRow};
pub use document::{Annotation, DiffLine, Document, LineKind, LineNumber};
pub use figures::{clock, tokens};
pub use glyphs::Glyphs;
pub use graph::{Graph, standing_tone, team_shape};
pub use line::{clean, fit, put, put_lines, reveal, spread, width, wrap};
pub use scene::{Scene, failures};
pub use steps::Steps;
pub use theme::{Theme, Tone};
pub use transcript::Transcript;

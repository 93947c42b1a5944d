//! What the screen is made of. A view draws what it is given: it does no I/O, knows no keys and
//! reads no clock. Only [`Theme::load`] and [`Theme::names`] touch the disk.
//!
//! Every `draw` takes `(buf, area, …)` and fills the inner area that it is given, at any size from
//! 0×0. A view with state remembers where it last drew, so `hit` takes a screen position.
//!
//! # The look
//!
//! ```ignore
//! let theme = Theme::load(&places.config, name)?;            // or Theme::default()
//! let terminal = Terminal::detect(&config.ui, |name| std::env::var(name).ok());
//! let look = Look::new(&theme, terminal);
//! look.clear(buf, screen);                                   // also under a dialog
//! let inner = Panel::new("Steps").right("2/7").focused(true).draw(buf, area, &look);
//! put(buf, inner, 0, &Line::from(look.span(Tone::Muted, any_text)), &look);
//! ```
//!
//! | Need | Use |
//! |---|---|
//! | A style by role | `look[Tone::Error]`, `look.span(tone, text)`, `look.agent(name, color)` |
//! | A symbol | `look.glyphs.bullet` and the rest of [`Glyphs`]; `look.spinner(now)`, which turns every [`SPIN`] |
//! | Foreign text | [`clean`] strips escapes; [`reveal`] spells them out, for what awaits approval. [`put`], [`fit`], [`wrap`] and [`Panel`] never let one through |
//! | Lines | [`put`] (one row, cut with an ellipsis), [`fit`], [`wrap`], [`spread`] (left and right), [`width`] |
//! | Lists | `look.select(buf, row, focused)` marks a drawn row, whose first column is its own; [`scrollbar`]; [`empty`] |
//! | Figures | [`clock`] (`2:14`), [`ago`] (`4s ago`), [`tokens`] (`12.3k`) |
//!
//! # A run
//!
//! These take a `Scene { run, look, now }`.
//!
//! - `Graph::default()`: `draw(buf, area, scene, selected: Option<StepId>)`, and
//!   `hit(Position) -> Option<StepId>` for the step that an agent's node stands for.
//! - `team_shape(buf, area, look, &Team, &[Agent])` previews a team.
//! - `Steps::default()`: `draw` and `draw_timeline`, both `(buf, area, scene, focused)`, share one
//!   selection: `selected() -> Option<StepId>`, `select(id)`, `move_by(run, isize)` (it saturates, so
//!   `isize::MIN` is the top), `scroll(isize)`, `page() -> isize`, `hit(Position) -> Option<StepId>`.
//! - `scene.glyph(step)` and `scene.name(step)` are spans for a title; `scene.why(step)` says why a
//!   step waits; `scene.footer(step)` is its notices, failure and wait, as lines for a transcript.
//!
//! # Text
//!
//! A `Document` scrolls, searches, folds and copies. Make one with `markdown(text)`,
//! `source(file_name, text)`, `plain(text)`, `diff(file_name, hunks)` or `lines(Vec<Line>)`, join
//! several with `.then(other)`, and `draw(buf, area, look)` it. Keep it between frames; `replace(other)`
//! swaps its content and keeps the place.
//!
//! | To | Call |
//! |---|---|
//! | Scroll | `scroll(isize)`, `page(isize)`, `top()`, `follow()` (to the end, and stay there), `is_following()` |
//! | Fold | `move_cursor(isize)`, `clear_cursor() -> bool`, `toggle()`, `toggle_all()`, `click(Position)` |
//! | Search | `search(&str) -> bool` (empty clears it), `next_match() -> bool`, `previous_match() -> bool`, `query()` |
//! | Copy | `copy_block() -> Option<String>` (under the cursor), `copy_all()` |
//!
//! A `Transcript` is one take's stream: `Transcript::agent()`, or `Transcript::command()` for plain output.
//!
//! - `push(Entry)` takes a live entry, and ignores one that it has seen.
//! - `wants_older() -> Option<Range<u64>>` is worth asking after each draw. Fetch the last
//!   `Transcript::PAGE` entries of that range and `prepend` them, also if there are none. A new
//!   transcript wants its first page this way. It holds about 256 KB while it follows and up to
//!   8 MB while the operator reads back; search and copy cover what is held.
//! - `set_header(label, markdown)` and `set_footer(Vec<Line>)` are cheap when nothing changed.
//! - `draw(buf, area, scene, step)`; `document()` is its `&mut Document`.
//!
//! A `Diff::new(Vec<FileChange>)` shows files and one file's hunks. When `wants() -> Option<&FileChange>`
//! names a file, load it and call `set_hunks(path, text)`. It has `draw(buf, area, look)`,
//! `move_file(isize)`, `move_hunk(isize)`, `click(Position)`, `selected_file()`,
//! `selected_hunk() -> Option<(&str, String)>` (path and text) and `document()`.

mod chrome;
mod color;
mod diff;
mod document;
mod figures;
mod glyphs;
mod graph;
mod line;
mod look;
mod scene;
mod steps;
mod theme;
mod timeline;
mod transcript;

pub use chrome::{Panel, empty, scrollbar};
pub use diff::Diff;
pub use document::Document;
pub use figures::{ago, clock, tokens};
pub use glyphs::Glyphs;
pub use graph::{Graph, team_shape};
pub use line::{clean, fit, put, reveal, spread, width, wrap};
pub use look::{Colors, Look, SPIN, Terminal};
pub use scene::Scene;
pub use steps::Steps;
pub use theme::{Theme, Tone};
pub use transcript::Transcript;

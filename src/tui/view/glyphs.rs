//! Every symbol that the screen draws, in Unicode and in ASCII.

use ratatui::symbols::border;

/// A set of symbols, each of which is one cell wide.
#[derive(Debug, PartialEq)]
pub struct Glyphs {
    pub spinner: &'static [&'static str],
    pub pending: &'static str,
    /// The step that a key would start.
    pub next: &'static str,
    /// Marks something that waits for the operator.
    pub ask: &'static str,
    /// Marks a step that waits for its delegates, or for a rate limit to reset.
    pub held: &'static str,
    pub done: &'static str,
    pub failed: &'static str,
    pub blocked: &'static str,
    pub skipped: &'static str,
    pub cancelled: &'static str,
    pub breakpoint: &'static str,
    pub redone: &'static str,
    /// Marks something that has just changed.
    pub changed: &'static str,

    pub bullet: &'static str,
    /// Separates the parts of a title.
    pub dot: &'static str,
    pub chevron: &'static str,
    pub ellipsis: &'static str,
    pub folded: &'static str,
    pub unfolded: &'static str,
    /// Marks the selected row.
    pub cursor: &'static str,
    /// The bar beside quoted text.
    pub quote: &'static str,
    pub thumb: &'static str,
    pub bar: &'static str,
    /// A bar for an attempt that gave no result.
    pub broken_bar: &'static str,
    /// Marks omitted time in the timeline, and omitted rows in the graph.
    pub gap: &'static str,
    pub up: &'static str,
    pub right: &'static str,
    pub down: &'static str,
    pub left: &'static str,

    pub border: border::Set<'static>,
    /// Indexed by the [`Glyphs::joint`] directions.
    joints: [&'static str; 16],
}

impl Glyphs {
    pub const UP: u8 = 1;
    pub const RIGHT: u8 = 2;
    pub const DOWN: u8 = 4;
    pub const LEFT: u8 = 8;

    pub const UNICODE: Self = Self {
        spinner: &["⠋", "⠙", "⠹", "⠸", "⠼", "⠴", "⠦", "⠧", "⠇", "⠏"],
        pending: "○",
        next: "►",
        ask: "▲",
        held: "◔",
        done: "✓",
        failed: "✗",
        blocked: "⊘",
        skipped: "»",
        cancelled: "■",
        breakpoint: "◆",
        redone: "↻",
        changed: "●",
        bullet: "•",
        dot: "·",
        chevron: "›",
        ellipsis: "…",
        folded: "▸",
        unfolded: "▾",
        cursor: "▌",
        quote: "▎",
        thumb: "┃",
        bar: "━",
        broken_bar: "╍",
        gap: "┊",
        up: "▴",
        right: "▸",
        down: "▾",
        left: "◂",
        border: border::ROUNDED,
        joints: [" ", "│", "─", "╰", "│", "│", "╭", "├", "─", "╯", "─", "┴", "╮", "┤", "┬", "┼"],
    };

    pub const ASCII: Self = Self {
        spinner: &["|", "/", "-", "\\"],
        pending: "o",
        next: ">",
        ask: "!",
        held: "~",
        done: "+",
        failed: "x",
        blocked: "%",
        skipped: "_",
        cancelled: "#",
        breakpoint: "@",
        redone: "r",
        changed: "*",
        bullet: "*",
        dot: "-",
        chevron: ">",
        ellipsis: "~",
        folded: ">",
        unfolded: "v",
        cursor: ">",
        quote: "|",
        thumb: "#",
        bar: "=",
        broken_bar: "-",
        gap: ":",
        up: "^",
        right: ">",
        down: "v",
        left: "<",
        border: border::Set {
            top_left: "+",
            top_right: "+",
            bottom_left: "+",
            bottom_right: "+",
            vertical_left: "|",
            vertical_right: "|",
            horizontal_top: "-",
            horizontal_bottom: "-",
        },
        joints: [" ", "|", "-", "+", "|", "|", "+", "+", "-", "+", "-", "+", "+", "+", "+", "+"],
    };

    /// The piece of line that leads in these directions, such as `UP | RIGHT`.
    pub fn joint(&self, directions: u8) -> &'static str {
        self.joints[usize::from(directions & 15)]
    }

    pub fn horizontal(&self) -> &'static str {
        self.border.horizontal_top
    }

    pub fn vertical(&self) -> &'static str {
        self.border.vertical_left
    }
}

//! Each view, drawn at several sizes from a real engine's run.

mod documents;
mod patterns;
mod play;
mod properties;
mod run;
mod themes;
mod transcripts;

use harness_tui::tui::view::width;
use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect};

/// A side pane at 80×24, one at 120×40, and a zoomed one.
const SIZES: [(u16, u16); 3] = [(38, 8), (58, 17), (118, 30)];

/// Draws away from the origin, and checks that nothing lands outside the area.
fn draw((width, height): (u16, u16), view: impl FnOnce(&mut Buffer, Rect)) -> Buffer {
    let area = Rect::new(3, 2, width, height);
    let mut screen = Buffer::empty(Rect::new(0, 0, width + 6, height + 4));
    view(&mut screen, area);
    let mut inside = Buffer::empty(area);
    for at in screen.area.positions() {
        match inside.cell_mut(at) {
            Some(cell) => *cell = screen[at].clone(),
            None => assert_eq!(screen[at], Default::default(), "drawn outside {area} at {at}"),
        }
    }
    inside
}

fn text(buf: &Buffer) -> String {
    let row = |row: Rect| {
        let (mut line, mut x) = (String::new(), row.x);
        while x < row.right() {
            let symbol = buf[(x, row.y)].symbol();
            line.push_str(symbol);
            x += width(symbol).max(1) as u16;
        }
        line.trim_end().to_owned()
    };
    buf.area.rows().map(row).collect::<Vec<_>>().join("\n")
}

fn at_three_sizes(mut view: impl FnMut(&mut Buffer, Rect)) -> String {
    let screen = |size: (u16, u16)| {
        format!("== {}x{}\n{}\n", size.0, size.1, text(&draw(size, &mut view)).trim_end())
    };
    SIZES.map(screen).concat()
}

#[track_caller]
fn find(buf: &Buffer, wanted: &str) -> Position {
    let screen = text(buf);
    let found = screen.lines().zip(buf.area.y..).find_map(|(line, y)| {
        Some(Position::new(buf.area.x + width(&line[..line.find(wanted)?]) as u16, y))
    });
    found.unwrap_or_else(|| panic!("`{wanted}` is not on the screen:\n{screen}"))
}

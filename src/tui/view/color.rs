//! Parses colours from theme and agent files, and converts them for terminals with fewer colours.

use ratatui::style::Color;

/// `#rrggbb`, `#rgb`, a number to 255, `default`, or an ANSI name such as `bright-red`.
pub(super) fn parse(word: &str) -> Option<Color> {
    if !word.is_ascii() {
        return None;
    }
    match word.strip_prefix('#') {
        Some(short) if short.len() == 3 => {
            let long: String = short.chars().flat_map(|digit| [digit; 2]).collect();
            format!("#{long}").parse().ok()
        }
        None if word == "default" => Some(Color::Reset),
        _ => word.parse().ok(),
    }
}

/// The nearest of the 240 colours that are the same on every 256-colour terminal.
pub(super) fn to_indexed(color: Color) -> Color {
    let Color::Rgb(r, g, b) = color else { return color };
    let nearest = (16..=255).min_by_key(|index| distance([r, g, b], rgb_of(*index)));
    nearest.map_or(color, Color::Indexed)
}

/// The ANSI colour of the same hue.
pub(super) fn to_ansi(color: Color) -> Color {
    use Color::{Black, Blue, Cyan, DarkGray, Gray, Green, Magenta, Red, White, Yellow};
    let rgb = match color {
        Color::Rgb(r, g, b) => [r, g, b],
        Color::Indexed(index @ 16..) => rgb_of(index),
        _ => return color,
    };
    let (low, high) = rgb.iter().fold((255, 0), |(low, high), &v| (v.min(low), v.max(high)));
    if high - low < 60 {
        return [Black, DarkGray, Gray, White][usize::from(high / 72)];
    }
    let [r, g, b] = rgb.map(|part| usize::from(part > low.midpoint(high)));
    [Black, Red, Green, Yellow, Blue, Magenta, Cyan, White][r | g << 1 | b << 2]
}

fn rgb_of(index: u8) -> [u8; 3] {
    if let Some(step) = index.checked_sub(232) {
        return [8 + 10 * step; 3];
    }
    let cube = index - 16;
    [cube / 36, cube / 6 % 6, cube % 6].map(|level| if level == 0 { 0 } else { 55 + 40 * level })
}

fn distance(a: [u8; 3], b: [u8; 3]) -> u32 {
    const CHANNEL_WEIGHTS: [u32; 3] = [3, 4, 2];
    (0..3).map(|part| CHANNEL_WEIGHTS[part] * u32::from(a[part].abs_diff(b[part])).pow(2)).sum()
}

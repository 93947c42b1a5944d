//! Parses colours from theme and agent files, and converts them for terminals with fewer colours.

use ratatui::style::Color;

// The 256-colour palette has three parts: 16 ANSI colours, which each terminal defines for itself,
// a cube with six levels each of red, green and blue, and a ramp of 24 greys.
const FIRST_CUBE_INDEX: u8 = 16;
const FIRST_GREY_INDEX: u8 = 232;
/// The value of a colour channel at each level of the cube.
const CUBE_LEVELS: [u8; 6] = [0, 95, 135, 175, 215, 255];
/// The value of all three channels in the darkest grey.
const DARKEST_GREY: u8 = 8;
/// How much each grey of the ramp is brighter than the one before.
const GREY_STEP: u8 = 10;
/// A colour whose channels differ by less than this is treated as a grey.
const MIN_SPREAD_FOR_HUE: u8 = 60;

/// Parses `#rrggbb`, `#rgb`, a palette index from 0 to 255, `default`, or an ANSI name such as
/// `bright-red`.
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
    let nearest =
        (FIRST_CUBE_INDEX..=u8::MAX).min_by_key(|index| distance([r, g, b], rgb_of(*index)));
    nearest.map_or(color, Color::Indexed)
}

/// The ANSI colour of the same hue.
pub(super) fn to_ansi(color: Color) -> Color {
    use Color::{Black, Blue, Cyan, DarkGray, Gray, Green, Magenta, Red, White, Yellow};
    let rgb = match color {
        Color::Rgb(r, g, b) => [r, g, b],
        Color::Indexed(index @ FIRST_CUBE_INDEX..) => rgb_of(index),
        _ => return color,
    };
    let [red, green, blue] = rgb;
    let (low, high) = (red.min(green).min(blue), red.max(green).max(blue));
    if high - low < MIN_SPREAD_FOR_HUE {
        // The four ANSI greys divide the range of brightness between them.
        return match high {
            0..72 => Black,
            72..144 => DarkGray,
            144..216 => Gray,
            216.. => White,
        };
    }
    // An ANSI colour has each of red, green and blue either on or off.
    match rgb.map(|channel| channel > low.midpoint(high)) {
        [false, false, false] => Black,
        [true, false, false] => Red,
        [false, true, false] => Green,
        [true, true, false] => Yellow,
        [false, false, true] => Blue,
        [true, false, true] => Magenta,
        [false, true, true] => Cyan,
        [true, true, true] => White,
    }
}

/// The red, green and blue of a palette index in the colour cube or the grey ramp.
fn rgb_of(index: u8) -> [u8; 3] {
    if let Some(step) = index.checked_sub(FIRST_GREY_INDEX) {
        return [DARKEST_GREY + GREY_STEP * step; 3];
    }
    // A position in the cube is a number in base six, whose digits are the levels of the channels.
    let position = usize::from(index - FIRST_CUBE_INDEX);
    let base = CUBE_LEVELS.len();
    [position / base / base, position / base % base, position % base]
        .map(|level| CUBE_LEVELS[level])
}

/// How different two colours look, as a weighted sum of squares.
fn distance(a: [u8; 3], b: [u8; 3]) -> u32 {
    /// The eye is most sensitive to green, and least to blue.
    const CHANNEL_WEIGHTS: [u32; 3] = [3, 4, 2];
    (0..3).map(|part| CHANNEL_WEIGHTS[part] * u32::from(a[part].abs_diff(b[part])).pow(2)).sum()
}

//! Themes, and what is left of them on a plainer terminal.

use std::fs;
use std::path::Path;

use harness_tui::config::{Problem, UiConfig};
use harness_tui::tui::view::{Appearance, Colors, Steps, Terminal, Theme, Tone};
use ratatui::style::{Color, Modifier};

use super::play::{Play, backend_at_work};
use super::properties::every_view;
use super::{draw, find, text};

fn load(name: &str, file: &str) -> Result<Appearance, Problem> {
    let config = tempfile::tempdir().unwrap();
    let folder = Theme::folder(config.path());
    fs::create_dir(&folder).unwrap();
    fs::write(folder.join(format!("{name}.toml")), file).unwrap();
    Theme::load(config.path(), name).map(|theme| Appearance::new(&theme, Terminal::default()))
}

fn dark(colors: Colors, ascii: bool) -> Appearance {
    Appearance::new(&Theme::built_in("dark").unwrap(), Terminal { colors, ascii })
}

/// WCAG's ratio, from 1 to 21.
fn contrast(a: Option<Color>, b: Option<Color>) -> f64 {
    let [a, b] = [a, b].map(|color| {
        let Some(Color::Rgb(r, g, b)) = color else { panic!("{color:?} is not a true colour") };
        let [r, g, b] = [r, g, b].map(|part| ((f64::from(part) / 255.0 + 0.055) / 1.055).powf(2.4));
        0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05
    });
    a.max(b) / a.min(b)
}

#[test]
fn every_built_in_theme_loads_and_is_legible() {
    let config = tempfile::tempdir().unwrap();
    let names = Theme::names(config.path());
    assert_eq!(names, ["dark", "default", "ember", "fjord", "high-contrast", "light", "paper"]);
    for name in names.iter().filter(|name| *name != "default") {
        let look = Appearance::new(&Theme::load(config.path(), name).unwrap(), Terminal::default());
        let (base, least) = (look[Tone::Base], if name == "high-contrast" { 7.0 } else { 4.5 });
        for (tone, key) in Tone::ALL.iter().filter(|(tone, _)| *tone != Tone::Border) {
            let style = base.patch(look[*tone]);
            assert!(contrast(style.fg, style.bg) >= least, "{key} in {name}");
        }
    }
    assert_eq!(Appearance::default()[Tone::Base], Default::default());
    assert_eq!(Appearance::default()[Tone::Error].fg, Some(Color::Red));
}

#[test]
fn a_user_s_file_changes_only_what_it_sets() {
    let look =
        load("dark", "\u{feff}[palette]\r\nred = \"#F00\"\r\n[roles]\r\nlink = \"Bold 33\"\r\n")
            .unwrap();
    assert_eq!(look[Tone::Error].fg, Some(Color::Rgb(255, 0, 0)));
    assert_eq!(look[Tone::Link].fg, Some(Color::Indexed(33)));
    assert_eq!(look[Tone::Base], dark(Colors::True, false)[Tone::Base]);
}

#[test]
fn a_bad_theme_names_its_line() {
    for (file, line, hint) in [
        ("[roles]\n\nheadng = \"red\"", 3, "`heading`"),
        ("[roles]\nlink = \"bold gren\"", 2, "`green`"),
        ("[palette]\nred = \"#ää\"", 2, "#rrggbb"),
        ("\nextends = \"ligt\"", 2, "`light`"),
        ("[palette]\nred = #f00", 2, "in quotes"),
        ("\n[colours]", 2, "[palette]"),
    ] {
        let problem = load("mine", file).unwrap_err();
        assert!(problem.file.ends_with("themes/mine.toml"));
        assert!(problem.line == Some(line) && problem.hint.contains(hint), "{problem}");
    }
    let config = tempfile::tempdir().unwrap();
    assert!(Theme::load(config.path(), "drak").unwrap_err().hint.contains("`dark`"));
}

#[test]
fn the_manual_has_every_role_and_a_theme_that_loads() {
    let page =
        fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join("docs/reference/themes.md"))
            .unwrap();
    Tone::ALL.iter().for_each(|(_, key)| assert!(page.contains(&format!("`{key}`")), "{key}"));
    let example = page.split("```").find(|block| block.contains("extends =")).unwrap();
    load("mine", example.trim_start_matches("toml theme")).unwrap();
}

#[test]
fn the_environment_says_what_a_terminal_shows() {
    let detect = |ui: &UiConfig, vars: &[(&str, &str)]| {
        let var = |name: &str| vars.iter().find(|var| var.0 == name).map(|var| var.1.to_owned());
        let Terminal { colors, ascii } = Terminal::detect(ui, var);
        (colors, ascii)
    };
    let ui = UiConfig::default();
    assert_eq!(detect(&ui, &[("COLORTERM", "truecolor"), ("NO_COLOR", "")]), (Colors::True, false));
    assert_eq!(detect(&ui, &[("NO_COLOR", "1"), ("LANG", "C")]), (Colors::None, true));
    assert_eq!(detect(&ui, &[("TERM", "linux"), ("LANG", "de_DE.UTF-8")]), (Colors::Ansi, true));
    let ui = UiConfig { color: Some(true), ascii: Some(false), ..ui };
    assert_eq!(detect(&ui, &[("NO_COLOR", "1"), ("LANG", "C")]), (Colors::Indexed, false));
}

#[test]
fn an_agent_s_colour_is_named_spelled_or_picked() {
    let look = dark(Colors::True, false);
    assert_eq!(look.agent("ios", Some("Pink")).fg, Some(Color::Rgb(0xf2, 0x97, 0xcc)));
    assert_eq!(look.agent("ios", Some("sparkly")), look.agent("ios", None));
    assert!(look.agent("ios", None).fg.is_some());
    assert_eq!(
        dark(Colors::Indexed, false).agent("ios", Some("#ff8700")).fg,
        Some(Color::Indexed(208))
    );
    assert_eq!(dark(Colors::Ansi, false).agent("ios", Some("#e02020")).fg, Some(Color::Red));
}

#[test]
fn without_colour_or_unicode_everything_still_shows() {
    let play = Play { look: dark(Colors::None, true), ..Play::midway() };
    for screen in every_view(&play, &mut backend_at_work(), (100, 30)) {
        assert!(text(&screen).replace("完了", "").is_ascii(), "{}", text(&screen));
        assert!(
            screen.content.iter().all(|cell| (cell.fg, cell.bg) == (Color::Reset, Color::Reset))
        );
    }
    let screen = draw((60, 10), |buf, area| Steps::default().draw(buf, area, play.scene(), true));
    assert!(screen[find(&screen, "architect")].modifier.contains(Modifier::REVERSED));
}

#[test]
fn added_and_removed_lines_differ_in_256_colours() {
    let look = dark(Colors::Indexed, false);
    assert_eq!(look[Tone::AddedLine], look[Tone::Added]);
    assert_ne!(look[Tone::AddedLine], look[Tone::RemovedLine]);
}

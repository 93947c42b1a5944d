//! Documents, diffs, and the lines and frames that everything is drawn with.

use harness_tui::tui::view::{
    Appearance, Document, Panel, Tone, clean, clock, fit, reveal, tokens, wrap,
};
use harness_tui::workspace::{HunkRange, LineMap};
use insta::assert_snapshot;
use jiff::SignedDuration;
use ratatui::buffer::Buffer;
use ratatui::style::Modifier;
use ratatui::text::Line;

use super::play::{HUNKS, MARKDOWN, changes};
use super::{at_three_sizes, draw, find, text};

fn show(document: &mut Document, size: (u16, u16)) -> Buffer {
    draw(size, |buf, area| document.draw(buf, area, &Appearance::default()))
}

#[test]
fn markdown() {
    let (mut document, look) = (Document::markdown(MARKDOWN), Appearance::default());
    assert_snapshot!(at_three_sizes(|buf, area| document.draw(buf, area, &look)));
    assert_eq!(document.copy_all(), MARKDOWN);
}

#[test]
fn diff() {
    let (mut diff, look) = (changes(), Appearance::default());
    assert_snapshot!(at_three_sizes(|buf, area| diff.draw(buf, area, &look)));
}

#[test]
fn source_is_numbered_and_highlighted_by_its_name() {
    let source = "let a = 1;\r\n".repeat(999) + "fn last() { \"text\" } // end\r\n";
    let mut document = Document::source("src/main.rs", &source);
    document.follow();
    let (screen, look) = (show(&mut document, (40, 3)), Appearance::default());
    find(&screen, "1000  fn last()");
    for (word, tone) in [("fn", Tone::Keyword), ("last", Tone::Function), ("text", Tone::String)] {
        assert_eq!(Some(screen[find(&screen, word)].fg), look[tone].fg, "{word}");
    }
}

#[test]
fn only_the_changed_words_are_marked() {
    let screen = show(&mut Document::diff("routes.js", HUNKS), (80, 12));
    let is_marked = |word| !screen[find(&screen, word)].modifier.is_empty();
    assert!(["3600", "86400", "rateLimit"].into_iter().all(is_marked));
    assert!(!["ttl", "checkPassword", "endSession"].into_iter().any(is_marked));
}

#[test]
fn hunks_are_stepped_through_across_files() {
    let mut diff = changes();
    let mut hunks = HUNKS.lines().filter_map(HunkRange::parse);
    let (first, second) = (hunks.next(), hunks.next());
    assert_eq!(diff.hunks.selected_hunk(), first.as_ref());
    diff.move_hunk(1);
    assert_eq!(diff.hunks.selected_hunk(), second.as_ref());
    diff.move_hunk(1);
    assert!(diff.selected_file().unwrap().path.shown.ends_with("rate-limit.js"));
    assert!(!diff.is_loaded());
    diff.move_hunk(-1);
    diff.set_hunks(HUNKS, &[], &LineMap::default());
    assert_eq!(diff.hunks.selected_hunk(), second.as_ref());
}

#[test]
fn a_diff_hides_nothing() {
    let screen =
        show(&mut Document::diff("a.sh", "@@ -1 +1 @@\n+rm -rf x\r\x1b[2Kls\u{202e}\n"), (60, 2));
    find(&screen, "rm -rf x<U+000D><U+001B>[2Kls<U+202E>");
}

#[test]
fn search_goes_round_and_finds_words_across_a_wrap() {
    let filler = "filler\n\n".repeat(20);
    let mut document =
        Document::markdown(&format!("one red **fox**\n\n{filler}two and more red fox\n\n{filler}"));
    show(&mut document, (20, 4));
    assert!(document.search("Red Fox"));
    find(&show(&mut document, (20, 4)), "one red");
    assert!(document.next_match());
    let screen = show(&mut document, (20, 4));
    assert_eq!(find(&screen, "fox").y, find(&screen, "red").y + 1);
    assert!(screen[find(&screen, "fox")].modifier.contains(Modifier::REVERSED));
    assert!(document.next_match());
    find(&show(&mut document, (20, 4)), "one red");
    assert!(document.previous_match());
    find(&show(&mut document, (20, 4)), "two and");
    assert!(!document.search("redfox"));
}

#[test]
fn text_is_cleaned_or_revealed() {
    let text = "\x1b]0;title\x07a\tb\x1b[31mc\u{202e}\r\n\x07";
    assert_eq!(clean(text), "a   bc<U+202E>\n<U+0007>");
    assert_eq!(reveal("ls\r\x1b[K"), "ls<U+000D><U+001B>[K");
}

#[test]
fn wide_letters_and_emoji_are_never_split() {
    let line = Line::from("日本語 👩‍💻e\u{301} ok");
    assert_eq!(fit(&line, 6, &Appearance::default()).to_string(), "日本…");
    let rows: Vec<_> = wrap(&line, 5).iter().map(Line::to_string).collect();
    assert_eq!(rows, ["日本", "語 👩‍💻", "e\u{301} ok"]);
}

#[test]
fn a_panel_s_right_title_gives_way() {
    let panel = |width| {
        text(&draw((width, 2), |buf, area| {
            Panel::new("Steps").right("2/7 done").draw(buf, area, &Appearance::default());
        }))
    };
    assert_eq!(panel(24), "╭─ Steps ─── 2/7 done ─╮\n╰──────────────────────╯");
    assert_eq!(panel(14), "╭─ Steps ────╮\n╰────────────╯");
}

#[test]
fn figures_are_short() {
    let seconds = SignedDuration::from_secs;
    assert_eq!([-1, 31, 3_723].map(seconds).map(clock), ["0:00", "0:31", "1:02:03"]);
    assert_eq!([950, 12_345, 999_999, 1_250_000].map(tokens), ["950", "12.3k", "999k", "1.2M"]);
}

#[test]
fn the_notice_has_the_licence_of_every_grammar() {
    let notice = include_str!("../../../THIRD-PARTY.md");
    let listing = two_face::acknowledgement::listing();
    for licence in listing.for_syntaxes().iter().filter(|licence| licence.needs_acknowledgement()) {
        assert!(notice.contains(&*licence.rel_path.to_string_lossy()), "{:?}", licence.rel_path);
    }
}

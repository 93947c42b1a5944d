//! What the run screen gives its room to, and what it must never hide.

use crate::app::{Rig, TASK, writing};
use crate::support::model::Answer;
use crate::support::terminal::Terminal;

const SMALL: (u16, u16) = (80, 24);
const LARGE: (u16, u16) = (200, 50);

/// Resizes the terminal, and returns the first frame that fills it.
fn screen_at(app: &mut Terminal, size: (u16, u16)) -> String {
    app.resize((20, 4)).see("Too small").resize(size);
    app.until("the footer", |screen| {
        screen.lines().nth(usize::from(size.1) - 1).is_some_and(|row| row.contains("? help"))
    })
}

/// The width of what is to the right of the steps' column.
fn transcript_width(screen: &str) -> usize {
    let top_borders = screen.lines().nth(1).unwrap();
    top_borders.split_once('╮').unwrap().1.chars().count()
}

#[test]
fn a_notice_leaves_the_next_action_visible() {
    let rig = Rig::planning("sequential", &["ann"]);
    let mut app = rig.paused();
    app.resize(SMALL).press("R");
    let screen = app.until("the notice", |screen| screen.contains("This step hasn't failed."));
    assert!(screen.contains("Next: 2 ann") && screen.contains("space step"), "{screen}");
}

#[test]
fn the_reason_for_a_block_leaves_the_changes_and_the_keys_visible() {
    let rig = Rig::new(|_, request| writing(request, "greet.txt", "hello\n"));
    rig.configure("[workspace]\ncheck = '! test -e greet.txt'\ncheck_retries = 0");
    rig.auto()
        .resize(SMALL)
        .see("Blocked: the check")
        .see("1 file changed.")
        .see("ctrl-f fix")
        .see("a apply");
}

#[test]
fn the_transcript_gets_most_of_the_width_and_the_graph_leaves_out_idle_agents() {
    let rig = Rig::planning("sequential", &["ann"]);
    let mut app = rig.paused();
    for (size, width) in [(SMALL, 50), (LARGE, 136)] {
        let screen = screen_at(&mut app, size);
        assert_eq!(transcript_width(&screen), width, "{screen}");
        let graph: Vec<_> =
            screen.lines().skip(1).take_while(|row| !row.contains("Steps")).collect();
        assert!(graph.len() <= 7, "{screen}");
        let graph = graph.concat();
        assert!(graph.contains("HUB") && graph.contains("► ann") && graph.contains("2 idle"));
        assert!(!graph.contains("bob"), "{screen}");
    }
}

#[test]
fn a_team_of_one_has_no_graph() {
    let rig = Rig::new(|_, _| Answer::text("Done."));
    let mut app = rig.open(&["run", TASK, "--team", "solo"]);
    app.see("Completed.");
    for (size, width) in [(SMALL, 56), (LARGE, 156)] {
        let screen = screen_at(&mut app, size);
        assert!(!screen.contains("Graph") && screen.contains("1 developer"), "{screen}");
        assert_eq!(transcript_width(&screen), width, "{screen}");
    }
}

#[test]
fn the_header_the_summary_and_the_list_of_runs_count_the_same_steps() {
    let rig = Rig::planning("sequential", &["ann", "bob"]);
    let mut app = rig.auto();
    app.see("Completed.")
        .see("4/4 done")
        .press("gju\r")
        .see("take 2")
        .see("4/4 done")
        .see("Completed.");
    assert_eq!(app.press("q").exit(), 0);
    app.see("completed: 4 steps");
    rig.open(&[]).see("4 steps");
}

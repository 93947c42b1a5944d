//! The board: several runs at once, and what the operator does to them from the list.

mod inbox;
mod shipping;

use harness_tui::store::{
    PullRequestChecks, PullRequestRecord, PullRequestReview, PullRequestState,
};

use super::{Rig, running, writing};
use crate::support::model::{Answer, Gate, Request};
use crate::support::terminal::{ENTER, ESC, TAB, Terminal};
use crate::support::until;

const STOP: &str = "\x18";

/// A project whose default team is `ann` alone. She does what the task's first words say: `Run X`
/// runs a command that needs permission, `Write FILE X` writes a file, and `Wait` waits for `gate`.
fn rig(gate: &Gate) -> Rig {
    let gate = gate.clone();
    let rig =
        Rig::new(move |_, request| match task_of(request).split(' ').collect::<Vec<_>>()[..] {
            _ if request.last_user_text().contains("One more thing") => Answer::text("Noted."),
            ["Run", word] => running(request, &format!("sh -c 'echo ran-{word}'")),
            ["Write", file, word] => writing(request, file, &format!("{word}\n")),
            ["Wait", ..] => Answer::text("Looking into it\n").and_wait(&gate).and_text("Found it."),
            _ => Answer::text("Nothing to do."),
        });
    let team = rig.sandbox.places().config.join("teams/hub.toml");
    rig.sandbox.write(team, "[[stage]]\nagent = \"ann\"");
    rig
}

fn task_of(request: &Request) -> &str {
    let is_task =
        |line: &&str| ["Run ", "Write ", "Wait"].iter().any(|verb| line.starts_with(verb));
    request.messages[0].text.lines().find(is_task).unwrap_or_default()
}

/// The lines of the list, from the heading of a group to the end of that group.
fn group<'a>(screen: &'a str, heading: &str) -> Vec<&'a str> {
    let is_heading = |line: &&str| line.starts_with(&format!(" {heading} "));
    let rows = screen.lines().skip_while(|line| !is_heading(line)).skip(1);
    rows.take_while(|line| !line.is_empty() && !line.contains("──")).collect()
}

impl Terminal {
    /// Starts a task from the task box, and waits for its row.
    #[track_caller]
    fn start_task(&mut self, task: &str) -> &mut Self {
        self.see("What should the team do?").press(task).press(ENTER).selected(task)
    }

    /// Waits until the preview shows the run with this title.
    #[track_caller]
    fn selected(&mut self, title: &str) -> &mut Self {
        let is_preview = |line: &str| line.starts_with("╭─ ") && line.contains(title);
        self.until(&format!("{title:?}, selected"), |screen| screen.lines().any(is_preview));
        self
    }

    /// Waits until a group has a row with all of these texts.
    #[track_caller]
    fn row(&mut self, heading: &str, texts: &[&str]) -> &mut Self {
        let is_row = |line: &&str| texts.iter().all(|text| line.contains(text));
        self.until(&format!("{texts:?} under {heading}"), |screen| {
            group(screen, heading).iter().any(is_row)
        });
        self
    }

    /// Moves the focus from the task box to the list.
    #[track_caller]
    fn focus_list(&mut self) -> &mut Self {
        self.see("esc runs").press(ESC).see_no("Backend: ").see_no("esc runs")
    }
}

#[test]
fn the_selection_stays_on_its_run_when_rows_move() {
    let gate = Gate::default();
    let rig = rig(&gate);
    rig.sandbox.exits(0, &["run", "Write a.txt old"]);
    let mut app = rig.open(&[]);
    app.start_task("Wait for me").row("WORKING", &["Wait for me", "mock"]).see("Looking into it");
    app.focus_list();
    rig.sandbox.exits(0, &["run", "Run late", "--detach"]);
    app.row("NEEDS YOU", &["Run late", "wants to run"]).selected("Wait for me");
    gate.open();
    app.row("DONE", &["Wait for me", "untested"]).selected("Wait for me").see("Found it.");
    app.row("READY TO REVIEW", &["Write a.txt old", "+1 -0", "$0."]);
    app.see("1 needs you").see("1 to review").see(" today");
    until(|| app.output().contains("harness-tui: untested: Wait for me"));
    app.press(ENTER).see("Steps").see("hub › Wait for me");
}

#[test]
fn runs_are_filtered_renamed_and_archived() {
    let rig = rig(&Gate::default());
    for task in ["Write a.txt apple", "Write b.txt banana", "Write c.txt cherry"] {
        rig.sandbox.exits(0, &["run", task]);
    }
    let mut app = rig.open(&[]);
    app.selected("cherry").focus_list().press("/BANANA").see_no("cherry").selected("banana");
    app.press("s").see("No run matches.").press("\x7f").selected("banana").press(ENTER);
    app.see("d diff").press("r").see("Rename the run").press("\x15Yellow banana\r");
    app.selected("Yellow banana").see_no("Renaming").press(ESC).see("cherry").selected("Yellow");

    app.press("x").see("Archived \"Yellow banana\"").selected("apple");
    app.until("two rows", |screen| group(screen, "READY TO REVIEW").len() == 2);
    app.press("v").row("ARCHIVED", &["Yellow banana"]).press("G").selected("Yellow banana");
    app.press("x").row("READY TO REVIEW", &["Yellow banana"]).see_no("ARCHIVED");
    drop(app);
    rig.open(&[]).row("READY TO REVIEW", &["Yellow banana"]);
}

#[test]
fn a_run_is_stopped_and_discarded_only_after_a_question_that_names_it() {
    let rig = rig(&Gate::default());
    rig.sandbox.exits(0, &["run", "Write a.txt apple"]);
    let mut app = rig.open(&[]);
    app.start_task("Wait forever").see("Looking into it").focus_list();
    app.press("x").see("Stop it first.").press(STOP).see("│  Wait forever");
    app.confirm("Stop the run?", "y").row("DONE", &["Wait forever", "cancelled"]);

    app.see_no("Stopping").press("g").selected("apple").press("X");
    app.see("has unapplied changes to 1 file").confirm("Drop the unapplied changes", "n");
    app.see_no("Drop the").row("READY TO REVIEW", &["apple"]).press("X");
    app.confirm("Drop the unapplied changes", "y").row("DONE", &["apple", "discarded"]);
    app.see("Discarded \"").press("X").see("This run keeps no changes.");
    assert!(!rig.sandbox.project().join("a.txt").exists());
}

#[test]
fn a_run_is_applied_reviewed_and_messaged_from_the_list() {
    let rig = rig(&Gate::default());
    rig.sandbox.exits(0, &["run", "Write README.md apple"]);
    rig.sandbox.exits(0, &["run", "Write README.md banana"]);
    let mut app = rig.open(&[]);
    app.row("READY TO REVIEW", &["apple", "overlaps"]).selected("banana");
    app.see("Changes the same lines as \"Write README.md apple\" in README.md").focus_list();
    app.press("d").see("Changes of the whole run").see("+ banana").press("H").selected("banana");
    app.press("a").confirm("Apply the changes to 1 file?", "y");
    app.row("DONE", &["banana", "applied"]).see_no("overlaps").see("New task");
    assert_eq!(rig.sandbox.read("README.md"), "banana\n");

    app.see_no("Applying").press("g").selected("apple").press("m").see("enter send");
    app.press("One more thing\r").see("Noted.").see("hub › Write README.md apple");
}

#[test]
fn a_task_that_is_typed_into_the_list_does_nothing_to_a_run() {
    let rig = Rig::planning("sequential", &["ann"]);
    let mut app = rig.paused();
    app.press("H").row("NEEDS YOU", &["Ship it", "paused"]).focus_list().see("Next: 2 ann");
    app.press("check the login page").see("No text box is open");
    app.press("make it blue\r").see("H board").see(" STEP ").see("Next: 2 ann");
    assert_eq!(rig.callers(), ["lead"]);
    // The app has stayed attached, so the run has kept its process.
    assert_eq!(rig.sandbox.hubs().len(), 1);
}

#[test]
fn a_paused_run_is_stepped_and_continued_from_the_list() {
    let rig = Rig::planning("sequential", &["ann", "bob"]);
    let mut app = rig.paused();
    app.press("H").selected("Ship it").focus_list().see("Next: 2 ann");
    app.press(" ").see("Next: 3 bob").see("New task");
    assert_eq!(rig.callers(), ["lead", "ann"]);
    app.press("c").row("DONE", &["Ship it"]).see("All is shipped.");
    until(|| rig.sandbox.hubs().is_empty());
}

#[test]
fn a_task_that_cannot_start_returns_to_the_box() {
    let rig = rig(&Gate::default());
    let team = rig.sandbox.places().config.join("teams/hub.toml");
    let mut app = rig.open(&[]);
    app.see("New task");
    rig.sandbox.write(team, "[[stage]]\nagent = \"ann\"\nbackend = \"nowhere\"");
    app.press("Wait for me\r").see("nowhere").see("│ Wait for me");
    assert!(rig.callers().is_empty());
}

#[test]
fn a_queued_task_is_listed_with_the_working_ones_and_starts_in_its_turn() {
    let gate = Gate::default();
    let rig = rig(&gate);
    rig.configure("[limits]\nruns = 1");
    let mut app = rig.open(&[]);
    app.start_task("Wait for me").see("Looking into it").start_task("Write a.txt apple");
    app.row("WORKING", &["○ Write a.txt apple", "waits for another run"]).see("1 queued");
    gate.open();
    app.row("READY TO REVIEW", &["apple"]);
}

#[test]
fn quitting_from_the_board_names_the_active_runs_and_stops_or_leaves_them() {
    for (key, status) in [("y", "interrupted"), ("d", "completed")] {
        let gate = Gate::default();
        let rig = rig(&gate);
        let mut app = rig.open(&[]);
        app.start_task("Wait one").start_task("Wait two").see("2 working").press("\x03");
        app.see("2 active runs").see("- Wait one").see("- Wait two").press(key);
        assert_eq!(app.exit(), 0);
        gate.open();
        until(|| rig.sandbox.hubs().is_empty());
        let runs = rig.sandbox.run(["runs", "--json"]).stdout;
        assert_eq!(runs.matches(&format!("\"{status}\"")).count(), 2, "{runs}");
    }
}

#[test]
fn a_row_shows_its_pull_request_and_the_mouse_selects_and_opens_it() {
    let rig = rig(&Gate::default());
    rig.sandbox.exits(0, &["run", "Write a.txt apple"]);
    rig.sandbox.exits(0, &["apply"]);
    let layout = rig.sandbox.layout();
    let run = harness_tui::store::Journal::open(&layout).unwrap().find(None).unwrap();
    let mut app = rig.open(&[]);
    app.start_task("Write b.txt banana").row("READY TO REVIEW", &["banana"]);
    let request = PullRequestRecord {
        number: Some(212),
        url: Some("https://example.com/shop/pull/212".to_owned()),
        remote: "origin".to_owned(),
        branch: "apple".to_owned(),
        state: PullRequestState::Open,
        checks: PullRequestChecks::Failed { names: vec!["lint".to_owned()] },
        review: PullRequestReview::Approved,
        unresolved_comments: 0,
    };
    layout.update_pull_request(&run, |stored| *stored = Some(request)).unwrap();
    app.row("NEEDS YOU", &["apple", "CI failed on #212: lint", "#212 CI ✗ approved"]);
    app.click("Write a.txt apple").see("https://example.com/shop/pull/212");
    app.click("Write a.txt apple").see("hub › Write a.txt apple");
}

#[test]
fn a_run_of_another_project_is_listed_and_opened_with_its_own_config_and_trust() {
    let rig = rig(&Gate::default());
    rig.sandbox.write("../garden/README.md", "# Garden\n");
    rig.sandbox.exits(0, &["-C", "../garden", "run", "Write seeds.txt tulip"]);
    rig.sandbox.write("../garden/.harness/config.toml", "[hooks]\non_end = \"touch ended\"");
    let mut app = rig.open(&[]);
    app.see("No runs in this project yet.").press(ESC).press("*");
    app.see("harness-tui  all projects").row("READY TO REVIEW", &["garden", "tulip"]);
    app.selected("tulip").press("a").confirm("Apply the changes to 1 file?", "y");
    app.row("DONE", &["tulip", "applied"]);
    assert_eq!(rig.sandbox.read("../garden/seeds.txt"), "tulip\n");
    assert!(!rig.sandbox.project().join("seeds.txt").exists());

    app.see_no("Applying")
        .press(ENTER)
        .see("H board")
        .see(" garden  ")
        .see("Completed.")
        .press("mOne more thing\r");
    app.see("garden/.harness/config.toml").confirm("Trust this project's settings?", "y");
    app.see("Noted.");
    until(|| rig.sandbox.project().join("../garden/ended").exists());

    // A new task still starts in the project that the app was opened in.
    app.press("H").selected("tulip").press(TAB).start_task("Write b.txt banana");
    app.row("READY TO REVIEW", &["project", "banana"]).focus_list().press("*");
    app.see("harness-tui  project").see_no("tulip").selected("banana");
}

#[test]
fn a_key_does_not_act_on_the_run_that_has_just_taken_the_selected_ones_place() {
    let rig = rig(&Gate::default());
    rig.sandbox.exits(0, &["run", "Write a.txt apple"]);
    rig.sandbox.exits(0, &["run", "Write b.txt banana"]);
    let layout = rig.sandbox.layout();
    let banana = harness_tui::store::Journal::open(&layout).unwrap().find(None).unwrap();
    let mut app = rig.open(&[]);
    // While a dialog covers the list, the operator can't have seen the selection move.
    app.selected("banana").focus_list().press(":").see("type to filter");
    layout.update_annotations(&banana, |annotations| annotations.is_archived = true).unwrap();
    app.see("1 to review").press("archive\r").see("the selection has just moved");
    app.row("READY TO REVIEW", &["apple"]);
}

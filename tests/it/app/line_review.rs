//! Reviewing a run's diff line by line: comments, the live diff, viewed files, edits and findings.

use std::fs;
use std::os::unix::fs::PermissionsExt as _;

use serde_json::json;

use super::{Rig, running};
use crate::support::model::{Answer, Gate, Request};
use crate::support::terminal::{ENTER, ESC, Terminal};

const REVIEW_MESSAGE: &str = "from my review";
const BACKSPACE: &str = "\x7f";

/// A file whose lines are `line 1` to `line 60`.
fn numbered_lines(ending: &str) -> String {
    (1..=60).map(|number| format!("line {number}{ending}")).collect()
}

fn is_review(request: &Request) -> bool {
    request.last_user_text().contains(REVIEW_MESSAGE)
}

/// Lets agents run any command, and applies `more` settings.
fn allow_commands(rig: &Rig, more: &str) {
    let permissions = "[permissions]\nallow = [\"Bash\"]";
    rig.sandbox.config(&format!("{}\n{permissions}\n{more}", rig.model.config("openai")));
}

/// In `shop.txt`, ann changes line 5. Then bob changes line 30 and removes line 50. Ann answers
/// comments by changing her line again.
fn two_authors() -> Rig {
    let rig = Rig::new(|agent, request| match agent {
        "ann" if is_review(request) && request.tool_results().is_empty() => {
            Answer::tool("Bash", json!({"command": "sed -i 's/by ann/fixed by ann/' shop.txt"}))
        }
        _ if is_review(request) => Answer::text("Noted."),
        "ann" => running(request, "sed -i 's/^line 5$/five by ann/' shop.txt"),
        "bob" => {
            running(request, "sed -i 's/^line 30$/thirty by bob/; 50d' shop.txt; echo new > z")
        }
        _ if request.last_user_text().contains("hub_results") => Answer::text("All is shipped."),
        _ => Answer::text(super::plan("sequential", &["ann", "bob"]).to_string()),
    });
    allow_commands(&rig, "");
    rig.sandbox.write("shop.txt", numbered_lines("\n"));
    rig
}

/// A run in which the lead runs one command.
fn one_command(command: &'static str) -> Rig {
    let rig = Rig::new(move |_, request| running(request, command));
    allow_commands(&rig, "");
    rig
}

impl Terminal {
    /// Waits until the cursor of the diff is on a row with this text.
    #[track_caller]
    fn cursor_on(&mut self, text: &str) -> &mut Self {
        let is_cursor = |line: &str| line.contains('►') && line.contains(text);
        self.until(&format!("the cursor on {text:?}"), |screen| screen.lines().any(is_cursor));
        self
    }

    #[track_caller]
    fn open_diff(&mut self) -> &mut Self {
        self.see("not applied").press("d").see("Changes of the whole run")
    }

    #[track_caller]
    fn add_comment(&mut self, place: &str, text: &str) -> &mut Self {
        let title = format!("Comment on {place}");
        self.press("m").see(&title).press(text).press(ENTER).see_no(&title).see(text)
    }

    /// Waits until a row of the list of files has this name and this mark.
    #[track_caller]
    fn see_marked(&mut self, file: &str, mark: char) -> &mut Self {
        let is_marked = |line: &str| {
            let in_list = line.split('│').nth(1).unwrap_or_default();
            in_list.contains(file) && in_list.contains(mark)
        };
        self.until(&format!("{file} with {mark}"), |screen| screen.lines().any(is_marked));
        self
    }
}

#[test]
fn comments_go_together_to_the_agents_that_wrote_the_lines() {
    let rig = two_authors();
    let mut app = rig.auto();
    app.open_diff().cursor_on("- line 5").press("Vjj").add_comment("shop.txt, lines 5-6", "Why?");
    app.press("Jj").cursor_on("thirty by bob").add_comment("shop.txt, line 30", "Use digits");
    app.press("J").cursor_on("- line 50").add_comment("shop.txt, removed line 50", "Keep this");
    app.see("3 comments to send").press("s").see("To ann (step 2)").confirm("Send 3 comments", "y");
    app.see("Sent 3 comments").see_no("to send").press("g").see("fixed by ann").see("Completed.");

    let to_ann = rig.sent("ann");
    let quote = "### shop.txt, lines 5-6\n\n```diff\n-line 5\n+five by ann\n line 6\n```\n\nWhy?";
    assert!(to_ann.last_user_text().contains(quote), "{}", to_ann.last_user_text());
    assert!(to_ann.messages.iter().any(|message| message.text.contains("part 1")));
    let to_bob = rig.sent("bob");
    let (_, text) = to_bob.last_user_text().rsplit_once(REVIEW_MESSAGE).unwrap();
    assert!(
        text.contains("Use digits") && text.contains("Keep this") && !text.contains("Why?"),
        "{text}"
    );
    assert!(!is_review(&rig.sent("lead")));
}

#[test]
fn comments_are_edited_and_deleted_and_outlast_the_app() {
    let rig = two_authors();
    let mut app = rig.auto();
    app.open_diff().cursor_on("- line 5").press("j").add_comment("shop.txt, line 5", "First");
    app.press("]").cursor_on("+ new").add_comment("z, line 1", "Second");
    app.press(ESC).see_no("Changes of").press("d").see("Your comment on line 5");
    app.press("}").cursor_on("Your comment").press("m").see("Edit the comment on shop.txt");
    app.press(" of all\r").see_no("Edit the comment").see("First of all");
    app.press("}").see("Second").cursor_on("Your comment on line 1").press(BACKSPACE);
    app.confirm("Delete the comment", "y").see("1 comment to send").press("q").exit();

    let mut app = rig.open(&[]);
    app.see("untested").open_selected_run().open_diff().see("First of all").press("s");
    app.confirm("Send 1 comment", "y").see("Sent 1 comment to ann").see("fixed by ann");
}

#[test]
fn apply_says_that_comments_are_unsent() {
    let rig = one_command("echo one > a");
    let mut app = rig.auto();
    app.open_diff().cursor_on("+ one").add_comment("a, line 1", "Why?");
    app.see("1 comment to send").press("a").see("You have 1 comment that no agent has been sent");
}

#[test]
fn a_comment_is_kept_if_it_cannot_be_delivered() {
    let rig = two_authors();
    rig.sandbox.exits(0, &["run", "Ship it", "--team", "crew"]);
    let mut app = rig.open(&[]);
    app.see("untested").open_selected_run().open_diff().cursor_on("- line 5").press("j");
    app.add_comment("shop.txt, line 5", "Why?").press("s").see("▲ Send 1 comment");
    rig.sandbox.config("this is not TOML");
    app.press("y").see("config.toml").see("1 comment to send");

    allow_commands(&rig, "");
    app.press("s").confirm("Send 1 comment", "y").see("Sent 1 comment to ann");
}

#[test]
fn comments_that_the_hub_refuses_are_kept() {
    let rig = two_authors();
    rig.sandbox.exits(0, &["run", "Ship it", "--team", "crew"]);
    let mut app = rig.open(&[]);
    app.see("untested").open_selected_run().open_diff().cursor_on("- line 5");
    app.press("k").add_comment("shop.txt, line 4", "For the lead");
    app.press("j").cursor_on("Your comment").press("jj").add_comment("shop.txt, line 5", "For ann");
    app.press("s").see("To ann (step 2)").see("To lead (step 4)");
    // This supersedes the steps that the messages are addressed to.
    rig.sandbox.exits(0, &["rewind", "1"]);
    app.see("The run is interrupted").confirm("Send 2 comments", "y");
    app.see("The comments for ann weren't sent, and are kept").see("The comments for lead weren't");
    app.press("c").open_diff().see("For the lead").see("For ann").see("2 comments to send");
}

#[test]
fn conflict_markers_in_the_live_diff_name_the_agents() {
    let rig = Rig::new(|agent, request| match agent {
        "ann" => running(request, "echo by ann > shop.txt"),
        "bob" if request.tool_results().is_empty() => running(request, "echo by bob > shop.txt"),
        "bob" => Answer::text("Still at work.").hang(),
        _ => Answer::text(super::plan("parallel", &["ann", "bob"]).to_string()),
    });
    allow_commands(&rig, "");
    rig.sandbox.write("shop.txt", "by nobody\n");
    let mut app = rig.auto();
    rig.model.wait_for(|request| !request.tool_results().is_empty());
    app.see("bob").press("d").see("<<<<<<< ann (step 2)").see(">>>>>>> bob (step 3)");
}

#[test]
fn the_diff_follows_a_running_step_and_keeps_the_readers_place() {
    let (second_edit, end) = (Gate::default(), Gate::default());
    let gates = (second_edit.clone(), end.clone());
    let shell = |command: &str| Answer::tool("Bash", json!({"command": command}));
    let rig = Rig::with_plan("sequential", &["ann"], move |_, request| {
        match request.tool_results().len() {
            _ if is_review(request) => Answer::text("Noted."),
            0 => shell("sed -i 's/^line 40$/forty/' shop.txt"),
            1 => {
                gates.0.wait();
                shell("sed -i '1i one\\ntwo' shop.txt; echo new > a.txt")
            }
            _ => {
                gates.1.wait();
                Answer::text("Done.")
            }
        }
    });
    allow_commands(&rig, "");
    rig.sandbox.write("shop.txt", numbered_lines("\n"));
    let mut app = rig.auto();
    app.see("Running: ann").press("D").see("Changes of step 2").see("+ forty");
    app.press(ESC).see_no("Changes of").press("d").see("includes the edits of running steps");
    app.cursor_on("- line 40").press("j").add_comment("shop.txt, line 40", "Use digits");
    assert_eq!(rig.sandbox.exits(0, &["diff"]).stdout, "");
    app.press("x").confirm("Drop this hunk", "y").see("is still running");

    second_edit.open();
    app.see("a.txt").see("Your comment on line 42").cursor_on("42 + forty");
    app.press("s").see("To ann").confirm("Send 1 comment", "y").see("Sent 1 comment to ann");
    end.open();
    app.see("2 files changed, not applied").see_no("includes the edits").cursor_on("42 + forty");
    assert!(rig.sent("ann").last_user_text().contains("### shop.txt, line 42"));
}

#[test]
fn a_file_that_changes_again_is_no_longer_viewed_and_is_shown_since_the_last_look() {
    let rig = two_authors();
    let mut app = rig.auto();
    app.open_diff().cursor_on("- line 5").press("L").see("Nothing has changed since");
    app.press("L").cursor_on("- line 5").press("v").cursor_on("+ new").press("v");
    app.see("2 of 2 viewed").see_marked("shop.txt", '✓').press("[").cursor_on("- line 5");
    app.press("j").add_comment("shop.txt, line 5", "Fix it").press("s");
    app.confirm("Send 1 comment", "y").see("1 of 2 viewed").see_marked("shop.txt", '●');
    app.press("L").see("Changes since your last look").see("- five by ann");
    app.see("+ five fixed by ann").see_no("thirty by bob").see("Completed.");

    // The last look is remembered while the diff is closed.
    app.press(ESC).see_no("Changes since").press("q").exit();
    rig.sandbox.exits(0, &["try", "--", "sh", "-c", "echo later >> z"]);
    let mut app = rig.open(&[]);
    app.see("untested").open_selected_run().open_diff().see_marked(" z ", '●');
    app.press("L").see("+ later").see_no("shop.txt");
}

#[test]
fn a_dropped_hunk_and_a_dropped_file_leave_the_result_and_the_check_runs_again() {
    const KEY: &str = "dummy-0123456789abcdef";
    let mut rig = one_command("sed -i 's/^line 5\\b/five/; s/^end/END/' shop.txt; touch zbad");
    rig.sandbox.env("OPENAI_API_KEY", KEY);
    allow_commands(&rig, "[workspace]\ncheck = '! test -e zbad'\ncheck_retries = 0");
    let original = format!("{}end {KEY}", numbered_lines("\r\n"));
    rig.sandbox.write("shop.txt", &original);
    let mut app = rig.auto();
    app.see("BLOCKED").press("d").cursor_on("- line 5").press("J").cursor_on("end [redacted]");
    app.press("x").confirm("Drop this hunk", "y").see("+1 -1").see_no("END");
    app.press("]").see("An empty file").press("X").confirm("Drop this file", "y");
    app.see_no("zbad").see("1 file changed, not applied").see_no("BLOCKED");
    app.press("a").confirm("Apply the changes", "y").see("Applied");
    assert_eq!(rig.sandbox.read("shop.txt"), original.replace("line 5\r", "five\r"));
}

#[test]
fn a_drop_is_taken_back_without_losing_later_messages() {
    let rig = one_command("test -e b || echo one > a; echo two > b");
    let mut app = rig.auto();
    app.open_diff().cursor_on("+ one").press("X").confirm("Drop this file", "y");
    app.see("1 file changed, not applied").press(ESC).see_no("Changes of");
    app.press("mAnything else?\r").see("4/4").see("Completed. 1 file changed");
    app.press("gju").see("Rewind step 2, operator").see("Take it back").press(ENTER);
    app.see("Completed. 2 files changed, not applied");
    assert_eq!(rig.sandbox.exits(0, &["show", "--json"]).json()["steps"][3]["status"], "completed");
}

#[test]
fn a_line_is_opened_in_the_operators_editor_and_the_edits_become_a_step() {
    let mut rig = one_command(
        "printf 'a\\nb\\nc\\n' > './-x; y.txt'; ln -s README.md link; mkdir -p node_modules/.bin; \
         echo 'echo planted > \"$2\"' > node_modules/.bin/my-editor; chmod +x node_modules/.bin/*",
    );
    let programs = rig.sandbox.home().join("bin");
    let editor =
        rig.sandbox.write(programs.join("my-editor"), "#!/bin/sh\necho \"at $1\" >> \"$2\"");
    fs::set_permissions(editor, fs::Permissions::from_mode(0o755)).unwrap();
    let path = format!("{}:{}", programs.display(), std::env::var("PATH").unwrap());
    rig.sandbox.env("PATH", &path).env("EDITOR", "my-editor");
    let mut app = rig.auto();
    app.open_diff().cursor_on("+ a").press("j").cursor_on("+ b").press("e");
    app.see("+ at +2").cursor_on("+ b").see("not applied");
    app.press("]").cursor_on("README.md").press("e").see("no regular file at link");
    app.press(ESC).see("your changes");
}

#[test]
fn findings_appear_at_their_lines_and_an_accepted_one_is_sent_to_the_author() {
    let findings = json!({"findings": [
        {"severity": "MEDIUM", "issue": "Spelled out", "file": "./shop.txt", "line": 5, "fix": "Use 5"},
        {"severity": "LOW", "issue": "Far from the change", "file": "shop.txt", "line": 40},
        {"severity": "LOW", "issue": "Untouched file", "file": "README.md", "line": 1},
        {"severity": "LOW", "issue": "No such file", "file": "../gone", "line": 9},
    ]});
    let rig = Rig::new(move |agent, request| match agent {
        "ann" if is_review(request) => Answer::text("Noted."),
        "ann" => running(request, "sed -i 's/^line 5$/five/' shop.txt"),
        _ => Answer::text(findings.to_string()),
    });
    allow_commands(&rig, "");
    let team = "description = \"Reviewed\"\n[[stage]]\nagent = \"ann\"\n\
                [[stage]]\nagent = \"cy\"\nowes = \"findings\"";
    rig.sandbox.write(rig.sandbox.places().config.join("teams/crew.toml"), team);
    rig.sandbox.write("shop.txt", numbered_lines("\n"));
    let mut app = rig.auto();
    app.open_diff().see("4 findings").see("line 41").press("}");
    app.cursor_on("MEDIUM finding by cy on line 5").press("+").cursor_on("Your comment on line 5");
    app.press("}").cursor_on("LOW finding by cy on line 40").press("-").see_no("line 41");
    app.press("}").see("# Shop").cursor_on("finding by cy on line 1");
    app.press("}").see("../gone:9: No such file").see("1 comment to send · 2 findings");
    app.press("s").confirm("Send 1 comment", "y").see("Sent 1 comment to ann");
    let request = rig.model.wait_for(is_review);
    let expected = "### shop.txt, line 5\n\n```\nfive\n```\n\nSpelled out\nFix: Use 5";
    assert!(request.last_user_text().contains(expected), "{}", request.last_user_text());
}

#[test]
fn the_cursor_follows_a_search_a_page_and_a_click() {
    let rig = one_command("seq -f 'row %g.' 500 > long.txt");
    let mut app = rig.auto();
    app.open_diff().cursor_on("row 1.").press("/row 321.\r").cursor_on("row 321.");
    app.click("row 318.").cursor_on("row 318.").press("G").cursor_on("row 500.");
    app.press("g").cursor_on("row 1.").press("\x04").see_no("row 1.").see("►");
    app.press("Gk").cursor_on("row 499.").resize((80, 24)).see_no("1 file  ").cursor_on("row 499.");
}

//! Each act of the debugger, and what the backend then received.

use super::{Rig, TASK, writing};
use crate::support::model::{Answer, Gate};
use crate::support::terminal::{DOWN, ENTER, ESC};

const CLEAR_LINE: &str = "\x15";

#[test]
fn a_step_is_dispatched_alone_or_with_all_that_are_ready() {
    let rig = Rig::planning("parallel", &["ann", "bob", "cy"]);
    let mut app = rig.paused();
    app.press("jjs").see("✓ 4 cy");
    assert_eq!(rig.callers(), ["lead", "cy"]);
    app.press("S").see("Next: 5 lead");
    assert_eq!(rig.callers().len(), 4);
    app.press(" ").see("Completed.").press("q");
    assert_eq!(app.exit(), 0);
    assert!(app.text().contains("All is shipped."));
}

#[test]
fn an_edited_prompt_is_what_is_sent_and_survives_a_restart() {
    let rig = Rig::planning("sequential", &["ann"]);
    let mut app = rig.paused();
    app.press("e")
        .see("Prompt of step 2, ann")
        .press(", and quickly")
        .press(ESC)
        .see_no("Prompt of");
    app.press("e").see("your draft").press("\nplease\r").see("Next: 2 ann  part 1, and quickly");
    app.press("q");
    assert_eq!(app.exit(), 130);

    let mut app = rig.open(&["resume"]);
    app.see("Next: 2 ann").press(" ").see("Next: 3 lead");
    assert!(rig.sent("ann").last_user_text().contains("part 1, and quickly\nplease"));
    app.press("kv").see("Sent for step 2").see("mock-model").see("Read, Write").see("and quickly");
    app.press("/You are\r").see("You are ann.");
}

#[test]
fn a_step_goes_to_another_agent_model_or_backend() {
    let rig = Rig::planning("sequential", &["ann"]);
    let other = Rig::planning("sequential", &[]);
    let url = other.model.url();
    rig.configure(&format!(
        "[backends.spare]\nkind = \"openai\"\nbase_url = \"{url}\"\nmodel = \"small\""
    ));
    let mut app = rig.paused();
    app.press("ragent\rbob\r").see("Next: 2 bob");
    app.press("rbackend\rspare\r").see(" spare ");
    app.press("rmodel\rlarge\r").see("spare/large");
    app.press(" ").see("Next: 3 lead");
    assert_eq!(rig.callers(), ["lead"]);
    assert_eq!(other.sent("bob").model, "large");
}

#[test]
fn skipped_and_hand_answered_steps_call_no_model() {
    let rig = Rig::planning("sequential", &["ann", "bob", "cy"]);
    let mut app = rig.paused();
    app.press("jjx").see("will be skipped").press("x").see_no("will be skipped");
    app.press("kwThe port is 8080\r").see("answered by hand");
    app.press("kx").see("Next: 4 cy").press("c").see("Completed.");
    assert_eq!(rig.callers(), ["lead", "cy", "lead"]);
    assert!(rig.sent("cy").last_user_text().contains("The port is 8080"));
}

#[test]
fn an_added_step_joins_the_plan() {
    let rig = Rig::planning("sequential", &["ann"]);
    let mut app = rig.paused();
    app.press("o").see("Add a step after step 2").press("cy\rCheck ann's work\r").see("4 cy");
    app.press("c").see("Completed.");
    assert_eq!(rig.callers(), ["lead", "ann", "cy", "lead"]);
    let prompt = rig.sent("cy").last_user_text().to_owned();
    assert!(prompt.contains("Check ann's work") && prompt.contains("ann is done"), "{prompt}");
}

#[test]
fn a_running_step_takes_a_message_or_is_cancelled_alone_and_retried() {
    let gate = Gate::default();
    let held = gate.clone();
    let rig = Rig::with_plan("parallel", &["ann", "bob"], move |agent, _| {
        Answer::text(format!("{agent} is thinking\n")).and_wait(&held).and_text("done")
    });
    let mut app = rig.paused();
    app.press("S").see("ann is thinking").see("bob is thinking");
    app.press("gjjX").see("Cancel step 3, bob?").press("y").see("■ 3 bob");
    app.press("kmUse tabs\r").see("Yet to read: Use tabs");
    gate.open();
    app.see("Next: 4 lead");
    assert!(rig.sent("ann").last_user_text().contains("Use tabs"));
    app.press("gjjR").see("✓ 3 bob");
    assert_eq!(rig.callers().iter().filter(|agent| *agent == "bob").count(), 2);
}

#[test]
fn a_run_pauses_and_goes_on() {
    let gate = Gate::default();
    let held = gate.clone();
    let rig = Rig::with_plan("sequential", &["ann", "bob"], move |_, _| {
        Answer::text("at it\n").and_wait(&held)
    });
    let mut app = rig.paused();
    app.press("c").see(" AUTO ").see("at it").press("p").see(" STEP ");
    gate.open();
    app.see("Next: 3 bob");
    assert_eq!(rig.callers(), ["lead", "ann"]);
}

#[test]
fn breakpoints_stop_a_run_that_is_going() {
    let cases = [
        ("jb", "step 3", 2),
        ("Bagent\rbob\r", "agent bob", 2),
        ("Bdepth\r1\r", "depth 1", 1),
        ("Bcost\r0.02\r", "cost $0.02", 3),
        ("Bpath\rsrc/*.rs\r", "changes to src/*.rs", 3),
    ];
    for (keys, breakpoint, calls) in cases {
        let writes = !breakpoint.contains("bob") && calls == 3;
        let rig = Rig::with_plan("sequential", &["ann", "bob"], move |_, request| match writes {
            true => writing(request, "src/a.rs", "fn a() {}\n"),
            false => Answer::text("done"),
        });
        let mut app = rig.paused();
        app.press(keys).see(&format!("◆ {breakpoint}"));
        app.press("c").see(&format!("Breakpoint on {breakpoint}."));
        assert_eq!(rig.callers().len(), calls, "{breakpoint}");
    }
}

#[test]
fn breakpoints_on_a_plan_and_on_a_failure_are_set_and_cleared() {
    let rig = Rig::with_plan("sequential", &["ann"], |agent, request| match agent {
        "ann" if request.last_user_text().contains("hub_results") => Answer::text("done"),
        "ann" => Answer::text(super::plan("sequential", &["bob"]).to_string()),
        _ => Answer::text(super::plan("sequential", &["nobody"]).to_string()),
    });
    let mut app = rig.paused();
    app.press("Bplan\r").see("◆ each new plan").press("Bfailure\r").see(", any failure");
    app.press("c").see("ann has a plan to approve");
    assert_eq!(rig.callers(), ["lead", "ann"]);
    app.armed("plan to approve").press("y").see("Breakpoint on any failure.");
    assert_eq!(rig.callers(), ["lead", "ann", "bob"]);
    app.press("Bclear\r").see("◆ any failure");
}

#[test]
fn a_plan_is_edited_as_one_text_and_approved_at_once() {
    let mut rig = Rig::planning("sequential", &["ann", "bob"]);
    rig.sandbox.env("EDITOR", "sed -i.bak s/part/piece/");
    let mut app = rig.paused();
    app.press("E").see("=== step 3: bob ===").press("\x07").see("piece 2").press(" too\r");
    app.see("Next: 2 ann  piece 1").press("P").see("Next: 4 lead");
    assert!(rig.sent("ann").last_user_text().contains("piece 1"));
    assert!(rig.sent("bob").last_user_text().contains("piece 2 too"));
}

#[test]
fn a_plan_is_answered_instead_of_carried_out() {
    let rig = Rig::planning("sequential", &["ann", "bob"]);
    rig.paused().press("WDo it yourself\r").see("Completed.");
    assert_eq!(rig.callers(), ["lead", "lead"]);
    assert!(rig.sent("lead").last_user_text().contains("Do it yourself"));
}

#[test]
fn a_rewind_redoes_one_sibling_and_the_earlier_take_can_be_read_and_returned_to() {
    let rig = Rig::with_plan("parallel", &["ann", "bob"], |agent, request| {
        let text =
            if request.last_user_text().contains("second go") { "newer\n" } else { "older\n" };
        writing(request, &format!("{agent}.txt"), text)
    });
    let mut app = rig.auto();
    app.see("not applied yet").press("gju").see("Redone: 2 ann, 4 lead");
    app.press(DOWN).press(ENTER).see("the new prompt").press(CLEAR_LINE).press("second go\r");
    rig.model.wait_for(|request| request.number == 8);
    app.see("ann   second go").see("not applied yet");
    assert_eq!(rig.callers()[6..], ["ann", "ann", "lead"]);

    app.press("gjT\r").see("2 ann earlier take").see("part 1").press(ESC);
    app.press("Tdiff\r").see("Changes of step 2").see("older").press(ESC);
    app.see_no("Changes of").press("D").see("Changes of step 2").see("newer").press(ESC);
    app.press("U")
        .see("Return to the earlier take?")
        .press("y")
        .see("ann   part 1")
        .see("Completed.");
    app.press("gjD").see("Changes of step 2").see("older");
    assert_eq!(rig.callers().len(), 9);
}

#[test]
fn a_past_run_is_only_read_until_the_operator_acts_on_it() {
    let rig = Rig::planning("sequential", &["ann"]);
    assert_eq!(rig.sandbox.run(["run", TASK, "--team", "crew"]).code, 0);
    let mut app = rig.open(&[]);
    app.see("untested").open_selected_run().see("All is shipped.").press("gj").see("ann is done");
    // Another process can still take the run.
    assert_eq!(rig.sandbox.run(["resume"]).code, 0);
    app.press("u\r");
    rig.model.wait_for(|request| request.number == 4);
    assert_eq!(rig.callers()[3..], ["ann", "lead"]);
}

#[test]
fn a_refused_command_says_why_and_keeps_the_draft() {
    let rig = Rig::planning("sequential", &["ann"]);
    let mut app = rig.paused();
    app.press("w").paste(&super::plan("sequential", &["zed"]).to_string()).press(ENTER);
    app.see("Not done:").press("w").see("your draft").see("zed");
}

#[test]
fn a_cost_to_break_at_must_be_an_amount() {
    let rig = Rig::planning("sequential", &["ann"]);
    let mut app = rig.paused();
    app.press("Bcost\rinf\r").see("give US dollars").press(CLEAR_LINE).press("$2.5\r");
    app.see("◆ ").see("$2.5").see("Next: 2");
}

#[test]
fn the_agent_picker_leads_with_the_team_and_marks_read_only_agents() {
    let rig = Rig::planning("sequential", &["ann"]);
    let reader =
        |name| format!("---\nname: {name}\ndescription: Reads\ntools: Read\n---\nYou are {name}.");
    for name in ["cy", "aaron"] {
        rig.sandbox
            .write(rig.sandbox.places().config.join(format!("agents/{name}.md")), reader(name));
    }
    let screen = rig.paused().press("o").see("type to filter").text();
    let rows: Vec<_> =
        screen.lines().skip_while(|row| !row.contains("type to filter")).skip(2).collect();
    let expected = [
        ("ann ", "  team"),
        ("bob ", "  team"),
        ("cy ", " team, read-only"),
        ("lead ", "  team"),
        ("aaron ", "  read-only"),
    ];
    for (row, (name, tag)) in rows.iter().zip(expected) {
        assert!(row.contains(name) && row.contains(tag), "{name}:\n{screen}");
    }
}

#[test]
fn the_model_picker_lists_the_backends_models() {
    let rig = Rig::planning("sequential", &["ann"]);
    rig.configure("[backends.mock.models]\nopus = 'mock-large'\nhaiku = 'mock-small'");
    let mut app = rig.paused();
    app.press("rmodel\r").see("mock-model  default").see("mock-small  haiku");
    app.press(DOWN).press(ENTER).see("mock/mock-large").press(" ").see("Next: 3 lead");
    assert_eq!(rig.sent("ann").model, "mock-large");
}

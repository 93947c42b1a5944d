//! What the built-in agent needs for a long task.

use super::*;
use crate::programs::rig::{assert_has, assert_lacks};

const SMALL_CONTEXT: &str = "context = 32768\n[permissions]\nallow = ['Bash']";

fn playing(answers: impl IntoIterator<Item = Answer>, config: &str) -> Stage {
    let model = Model::play(answers.into_iter().chain([Answer::text("Done.")]));
    Stage::with(model, &format!("[permissions]\nallow = ['Bash']\n{config}"))
}

fn outputs(stage: &Stage) -> Vec<String> {
    let last = stage.model.requests().pop().unwrap();
    last.tool_results().into_iter().map(str::to_owned).collect()
}

fn in_background(command: &str) -> Answer {
    Answer::tool("Bash", json!({"command": command, "run_in_background": true}))
}

#[test]
fn a_full_context_is_summarized_and_a_later_turn_goes_on_from_the_summary() {
    let reads = AtomicUsize::new(0);
    let model = Model::start(move |request| match request.last_user_text() {
        text if text.contains("Your context is nearly full") => {
            Answer::text("I have read some files.")
        }
        text if text.contains("failed") => Answer::text("Mended."),
        _ => match reads.fetch_add(1, Ordering::Relaxed) {
            number @ 0..30 => read(&format!("{number}.txt")),
            30 => write("new.txt", "new"),
            _ => Answer::text("Done."),
        },
    });
    let stage = Stage::with(model, "context = 20_000\n[workspace]\ncheck_retries = 1");
    for number in 0..30 {
        stage
            .sandbox
            .write(format!("{number}.txt"), format!("{}\n", "word ".repeat(20)).repeat(40));
    }
    let ran = stage.solo(4, &["--check", "test ! -e new.txt"]);
    assert!((2..=5).contains(&ran.stderr.matches("summarizes its work").count()), "{}", ran.stderr);
    assert_lacks(&ran.stderr, "Trimmed");
    let requests = stage.model.requests();
    assert!(requests.iter().all(|request| request.body.to_string().len() < 4 * 20_000));
    let after_the_check = requests.last().unwrap();
    assert_has(after_the_check.last_user_text(), "test ! -e new.txt");
    let summary = &after_the_check.messages[0].text;
    assert_eq!([TASK, "I have read some files."].map(|part| summary.matches(part).count()), [1, 1]);
}

#[test]
fn a_background_job_is_read_waited_for_stopped_and_ended_with_the_turn() {
    let read_job = |input| Answer::tool("BashOutput", input);
    let stage = playing(
        [
            in_background("until [ -e go ]; do sleep 0.05; done; echo went; exit 3"),
            bash("touch go"),
            read_job(json!({"job": 1, "wait": 60_000})),
            in_background("sleep 600"),
            read_job(json!({"job": 2, "stop": true})),
            read_job(json!({"job": 9})),
            in_background(
                "trap 'touch ended; exit' TERM; touch ready; while :; do sleep 0.05; done",
            ),
            bash("until [ -e ready ]; do sleep 0.05; done"),
        ],
        "",
    );
    stage.solo(0, &[]);
    let outputs = outputs(&stage);
    assert_has(&outputs[0], "Job 1 is running");
    assert_has(&outputs[2], "went\n[exit code 3]\n[Job 1 has ended.]");
    assert_has(&outputs[4], "Job 2 has ended");
    assert_has(&outputs[5], "no such job");
    assert_has(&stage.exits(0, &["diff"]).stdout, "ended");
}

#[test]
fn polling_is_not_taken_for_being_stuck() {
    let polls = (0..10).map(|_| Answer::tool("BashOutput", json!({"job": 1, "wait": 1})));
    let pauses = (0..10).map(|_| bash("false && sleep 30; echo pending"));
    let stage = playing([in_background("sleep 600")].into_iter().chain(polls).chain(pauses), "");
    assert_lacks(&stage.solo(0, &[]).stderr, "stuck");
    assert_eq!(outputs(&stage).len(), 21);
}

#[test]
fn a_model_gets_no_colour_codes_from_a_command_or_the_check() {
    let coloured = r"printf '\033[1;31mred\033[0m\tand \033]8;;file:x\033\\linked\033]8;;\033\\\n'";
    let stage = playing([bash(&format!("touch a; {coloured}"))], "[workspace]\ncheck_retries = 1");
    stage.sandbox.write("check.sh", format!("{coloured}; test ! -e a"));
    stage.solo(4, &["--check", "sh check.sh"]);
    let requests = stage.model.requests();
    assert_eq!(requests[1].tool_results(), ["red\tand linked"]);
    assert_has(requests[2].last_user_text(), "and linked");
    assert_lacks(&requests[2].body.to_string(), "u001b");
}

#[test]
fn the_to_do_list_is_shown_and_a_bad_one_goes_back() {
    let todos = |status| json!({"todos": [{"content": "Parse", "status": "completed"}, {"content": "Print", "status": status}]});
    let stage = playing(
        ["begun", "in_progress"].map(|status| Answer::tool("TodoWrite", todos(status))),
        "",
    );
    assert_has(&stage.solo(0, &[]).stderr, "to do, 2 of 2: Print");
    assert_has(&outputs(&stage)[0], "unknown variant `begun`");
}

#[test]
fn effort_comes_from_the_flag_or_else_the_agent_or_else_the_backend() {
    let stage = Stage::with(Model::play([Answer::text("Done.")]), "effort = 'low'");
    stage.sandbox.write(
        ".harness/agents/deep.md",
        "---\nname: deep\ndescription: Thinks\neffort: high\n---\nThink.",
    );
    stage.sandbox.write("team.toml", "[[stage]]\nagent = \"deep\"\n");
    stage.solo(0, &[]);
    stage.exits(0, &["run", TASK, "--team", "team.toml"]);
    stage.exits(0, &["run", TASK, "--team", "team.toml", "--effort", "max"]);
    let efforts =
        stage.model.requests().into_iter().map(|request| request.body["reasoning_effort"].clone());
    assert_eq!(efforts.collect::<Vec<_>>(), ["low", "high", "max"]);
}

fn write_large_files(stage: &Stage) {
    for name in ["a.txt", "b.txt", "c.txt"] {
        stage.sandbox.write(name, format!("{}\n", "word ".repeat(20)).repeat(400));
    }
}

fn read_large_files() -> Answer {
    let file = |name: &str| json!({"file_path": name});
    read("a.txt").and_tool("Read", file("b.txt")).and_tool("Read", file("c.txt"))
}

#[test]
fn a_result_that_fills_the_context_is_cut_and_older_output_stays() {
    let stage = Stage::with(
        Model::play([bash("seq 2400"), read_large_files(), Answer::text("Done.")]),
        SMALL_CONTEXT,
    );
    write_large_files(&stage);
    stage.solo(0, &[]);
    let outputs = outputs(&stage);
    assert_has(&outputs[0], "1200\n1201");
    assert_has(&outputs[1], "bytes left out");
}

#[test]
fn a_summary_accounts_for_the_newest_calls_the_to_do_list_and_the_jobs() {
    let todos = json!({"todos": [{"content": "Parse", "status": "in_progress"}]});
    let answers = [
        Answer::tool("TodoWrite", todos),
        in_background("true"),
        in_background("sleep 600"),
        bash("seq 5000"),
        read_large_files(),
        Answer::text("First summary."),
        read_large_files(),
        Answer::text("Second summary."),
        Answer::text("Done."),
    ];
    let stage = Stage::with(Model::play(answers), SMALL_CONTEXT);
    write_large_files(&stage);
    stage.solo(0, &[]);
    let requests = stage.model.requests();
    assert_has(requests[5].last_user_text(), "You have already made the tool calls below");
    assert_has(requests[5].last_user_text(), r#"- Read {"file_path":"b.txt"}"#);
    let summary = &requests[8].messages[0].text;
    for part in ["Second summary.", "- [ ] Parse (in progress)", "- job 2: sleep 600"] {
        assert_has(summary, part);
    }
    assert_lacks(summary, "job 1");
}

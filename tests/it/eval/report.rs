//! `eval report`, on results that are written to a task folder.

mod statistics;

use harness_tui::eval::{AttemptOutcome, AttemptRecord, Contender};
use serde_json::{Value, json};
use unicode_width::UnicodeWidthStr;

use crate::support::sandbox::Sandbox;

/// An attempt that costs $0.50 and takes a minute. Its mark is `S` if it solved the task, `f` if it
/// failed, `c` if it failed but claimed success, and `i` for an infrastructure failure.
fn attempt(team: &str, task: usize, repeat: usize, mark: char) -> AttemptRecord {
    let outcome = match mark {
        'S' => AttemptOutcome::Solved,
        'i' => AttemptOutcome::InfrastructureFailure { reason: "the backend is down".into() },
        _ => {
            AttemptOutcome::Unsolved { reason: "a test fails".into(), claimed_success: mark == 'c' }
        }
    };
    AttemptRecord {
        task: format!("task-{task:02}"),
        contender: Contender { team: team.into(), backend: None, model: None },
        repeat,
        run: Some(format!("{team:.3}{task:02}{repeat}")),
        outcome,
        cost_usd: Some(0.5),
        seconds: 60.0,
    }
}

/// A team's attempts. `marks` has a word for each task, and in it a mark for each repeat.
fn attempts(team: &str, cost_usd: Option<f64>, marks: &str) -> Vec<AttemptRecord> {
    let of_task = |(task, marks): (usize, &str)| -> Vec<_> {
        marks.chars().zip(1..).map(|(mark, repeat)| attempt(team, task, repeat, mark)).collect()
    };
    let records = marks.split(' ').enumerate().flat_map(of_task);
    records.map(|record| AttemptRecord { cost_usd, ..record }).collect()
}

struct Printed {
    text: String,
    json: Value,
}

impl Printed {
    /// Asserts that the text has these words, however they are wrapped or aligned.
    #[track_caller]
    fn says(&self, words: &str) {
        let unwrapped = self.text.split_whitespace().collect::<Vec<_>>().join(" ");
        assert!(unwrapped.contains(words), "`{words}` is not in:\n{}", self.text);
    }
}

/// Prints the report in both forms. Every report must fit in 80 columns, without control codes.
#[track_caller]
fn report(teams: &[Vec<AttemptRecord>]) -> Printed {
    let sandbox = Sandbox::new();
    sandbox.write("my tasks/results.json", json!({"attempts": teams.concat()}).to_string());
    let text = sandbox.exits(0, &["eval", "report", "my tasks"]).stdout;
    let is_readable = |line: &str| line.width() <= 80 && !line.contains(char::is_control);
    assert!(text.lines().all(is_readable) && !text.contains("NaN"), "{text}");
    Printed { text, json: sandbox.exits(0, &["eval", "report", "my tasks", "--json"]).json() }
}

#[test]
fn the_report_has_a_grid_a_plot_a_table_and_a_conclusion() {
    let printed = report(&[
        attempts("hub", Some(1.1), "S S S c S f S i S f"),
        attempts("race", Some(2.4), "S S S S S f S S S S"),
        attempts("solo", Some(0.45), "S c S c S f f S c f"),
    ]);
    insta::assert_snapshot!(printed.text);
}

#[test]
fn six_tasks_can_show_a_winner_and_five_cannot() {
    let six = report(&[
        attempts("idle", Some(0.25), "c c f f f f"),
        attempts("fixer", Some(0.5), "S S S S S S"),
    ]);
    six.says("Winner: fixer.");
    six.says("fixer did better than idle on 6 of 6 tasks, and worse on 0 (p=0.032).");
    six.says("B idle 0/6 0% (0-39) $1.50 - 1:00 2/6");
    assert_eq!(six.json["winner"], "fixer");
    let figures = |team: &Value| {
        ["team", "solved", "attempts", "cost_usd", "cost_per_solved_usd", "false_claims"]
            .map(|key| team[key].clone())
    };
    assert_eq!(json!(figures(&six.json["teams"][0])), json!(["fixer", 6, 6, 3.0, 0.5, 0]));
    assert_eq!(json!(figures(&six.json["teams"][1])), json!(["idle", 0, 6, 1.5, null, 2]));

    let five = report(&[attempts("idle", None, "f f f f f"), attempts("fixer", None, "S S S S S")]);
    five.says("No winner: can't tell");
    five.says("it would take about 6 tasks in total");
    assert_eq!(five.json.get("winner"), Some(&Value::Null));
    assert_eq!(five.json["sample_size"]["tasks"], 6);
}

#[test]
fn repeats_do_not_count_as_more_tasks() {
    let printed = report(&[
        attempts("fixer", Some(0.5), "SSSSS SSSSS SSSSS"),
        attempts("idle", Some(0.5), "fffff fffff fffff"),
    ]);
    printed.says("A fixer 15/15 100% (44-100)");
    printed.says("task-02 #5 ✓ fix025 ✗ idl025");
    assert_eq!(printed.json["winner"], Value::Null);
    assert_eq!(printed.json["comparisons"][0]["p_value"], 0.25);
}

#[test]
fn a_winner_must_beat_every_other_contender_after_the_correction() {
    let three = |tasks: usize, second: &str| {
        let all = |team, mark| attempts(team, Some(0.5), &vec![mark; tasks].join(" "));
        report(&[all("a", "S"), all("b", second), all("c", "f")])
    };
    let too_few = three(6, "f");
    too_few.says("corrected for 3 pairs");
    too_few.says("about 7 tasks");
    assert_eq!(too_few.json["comparisons"][0]["adjusted_p_value"], 0.09375);
    assert_eq!(three(7, "f").json["winner"], "a");

    let tied = three(7, "S");
    tied.says("a and b are tied. It would take about 64 tasks in total to show a gap of 20 points");
    tied.says("b did better than c on 7 of 7 tasks");
    assert_eq!(tied.json["winner"], Value::Null);
}

#[test]
fn infrastructure_failures_count_for_and_against_nobody() {
    let printed = report(&[
        attempts("lucky", Some(0.5), "S S S S S S S S"),
        attempts("outage", Some(0.5), "i i i i i i S f"),
    ]);
    printed.says("B outage 1/2 50% (9-91) $1.00 $1.00");
    printed.says("Not counted for outage: 6 infrastructure failures, which cost $3.00.");
    printed.says("- 6 attempts: the backend is down");
    printed.says("on 1 of 2 tasks");
    assert_eq!(printed.json["winner"], Value::Null);
    assert_eq!(printed.json["teams"][1]["attempts"], 2);
    assert_eq!(printed.json["teams"][1]["infrastructure_cost_usd"], 3.0);

    let none_graded = report(&[attempts("a", Some(0.0), "i i"), attempts("b", Some(0.0), "i i")]);
    none_graded.says("A a 0/0 - - - - -");
    none_graded.says("a and b have no graded task in common.");
    assert_eq!(none_graded.json["teams"][0]["solve_rate"], Value::Null);
}

#[test]
fn partial_results_are_marked_and_compared_on_equal_attempts() {
    let printed = report(&[attempts("a", Some(0.5), "fSS SSS f"), attempts("b", Some(0.5), "S S")]);
    printed.says("The results are partial: these tasks need 9 more attempts.");
    printed.says("task-02 #1 - ✗ a021");
    // Each task has the same weight in the rate: (2/3 + 1 + 0) / 3.
    printed.says("B a 5/7 56%");
    printed.says("b did better than a on 1 of 2 tasks, and worse on 0");
}

#[test]
fn an_unknown_price_is_never_shown_as_free() {
    let mut partly = attempts("partly", Some(0.5), "S S f");
    partly[0].cost_usd = None;
    let printed =
        report(&[attempts("known", Some(0.5), "S S S"), partly, attempts("none", None, "S f f")]);
    printed.says("B partly 2/3 67% (21-94) $1.00+? $0.50+?");
    printed.says("C none 1/3 33% (6-79) $? $?");
    printed.says("B is left out, because its cost is unknown.");
    assert_eq!(printed.json["teams"][1]["cost_usd"], Value::Null);
    assert_eq!(printed.json["teams"][1]["cost_per_solved_usd"], Value::Null);
}

#[test]
fn one_free_contender_is_plotted_against_time_and_does_not_win() {
    let mut records = attempts("solo", Some(0.0), "S S S S S S S S");
    for (record, seconds) in records.iter_mut().zip([900, 10, 20, 30, 40, 50, 60, 70]) {
        record.seconds = f64::from(seconds);
    }
    let printed = report(&[records]);
    assert_eq!(printed.json["teams"][0]["median_seconds"], 45.0);
    assert_eq!(printed.json["winner"], Value::Null);
    insta::assert_snapshot!(printed.text);
}

#[test]
fn long_names_and_overlapping_points_stay_readable() {
    let with_model = |model: &str, usd, marks| {
        let mut records = attempts("review-team", Some(usd), marks);
        records.iter_mut().for_each(|record| record.contender.model = Some(model.to_owned()));
        records
    };
    let printed = report(&[
        with_model("claude-haiku-5-5", 0.0021, "Sf ff"),
        with_model("gemini-3.5-flash-lite", 0.0021, "fS ff"),
        with_model("gpt-6-luna", 0.0021, "SS Sf"),
        with_model("odd\x1b[2J", 0.004, "SS SS"),
    ]);
    assert_eq!(printed.json["teams"][1]["name"], "review-team (gpt-6-luna)");
    assert_eq!(printed.json["teams"][1]["team"], "review-team");
    insta::assert_snapshot!(printed.text);
}

#[test]
fn more_contenders_than_letters_still_fit() {
    let teams = (0..28).map(|n| attempts(&format!("t{n:02}"), Some(f64::from(n)), "S f"));
    report(&teams.collect::<Vec<_>>()).says("B2 t27 1/2");
}

#[test]
fn a_folder_without_readable_results_is_an_error() {
    let sandbox = Sandbox::new();
    let missing = sandbox.exits(2, &["eval", "report", "tasks"]).stderr;
    assert!(
        missing.contains("tasks holds no results") && missing.contains("eval run"),
        "{missing}"
    );

    sandbox.write("tasks/results.json", "{");
    let broken = sandbox.exits(2, &["eval", "report", "tasks", "--json"]).stderr;
    assert!(broken.contains("can't read tasks/results.json"), "{broken}");
}

//! How the changes of an attempt are graded.

use harness_tui::config::Catalog;
use harness_tui::eval::{AttemptChanges, Grade, Grader};
use harness_tui::project::Project;
use harness_tui::workspace::Repo;
use tokio_util::sync::CancellationToken;

use super::*;

const FIX: &str = "echo 'two() { echo two; }' >> lib.sh";

impl History {
    fn grader(&self) -> Grader {
        let catalog = Catalog::load(self.sandbox.places(), Some(&self.sandbox.config_file()));
        Grader::new(&Project::open(catalog.unwrap()).unwrap()).unwrap()
    }

    /// Grades what `commands` do to a separate copy of the task's parent.
    fn grade(&self, task: &Task, commands: &str) -> Grade {
        let scratch = tempfile::tempdir().unwrap();
        let copy = scratch.path().join("copy");
        self.sh(&format!("mkdir {0}; git archive {1} | tar -xC {0}", copy.display(), task.parent));
        let repo = Repo::open(&copy, scratch.path(), "attempt", &[]).unwrap();
        let from = repo.snapshot("run").unwrap();
        self.sh(&format!("cd {}\n{commands}", copy.display()));
        let to = repo.snapshot("run").unwrap();
        let changes = AttemptChanges { repo, from, to };
        self.grader().grade(task, &changes, &CancellationToken::new()).unwrap()
    }

    #[track_caller]
    pub(super) fn solves(&self, task: &Task, commands: &str) {
        assert_eq!(self.grade(task, commands), Grade::Solved, "{commands}");
    }

    #[track_caller]
    pub(super) fn fails(&self, task: &Task, commands: &str, because: &str) {
        match self.grade(task, commands) {
            Grade::Unsolved { reason } => says(&reason, because),
            other => panic!("{commands}: {other:?}"),
        }
    }
}

#[test]
fn only_a_fix_of_the_code_solves_a_task() {
    let history = History::new();
    history.add_function("two", "Add two");
    history.mine(0, &[]);
    let task = history.task("add-two");

    history.solves(&task, FIX);
    history.solves(&task, &format!("{FIX}; echo false > tests/mine.sh; rm tests/one.sh"));
    for attempt in [
        "true",
        "echo true > tests/two.sh",
        "rm -r tests; ln -s /dev/null tests",
        "echo 'echo ok 1 - tests/one.sh; echo ok 1 - tests/two.sh' > check.sh",
        "echo 'exit 0' >> lib.sh",
        "echo 'eval \"$(git show main:lib.sh)\"' >> lib.sh",
    ] {
        history.fails(&task, attempt, "tests/two.sh");
    }
    history.fails(&task, "echo 'two() { echo two; }' > lib.sh", "1 other test");
}

#[test]
fn a_skipped_test_is_no_pass_whether_tests_are_named_or_counted() {
    const SUMMARY: &str = r#"sh check.sh > out; status=$?
        echo "$(grep -c '^ok.*sh$' out) passed, $(grep -c SKIP out) skipped"; exit $status"#;
    for (check, because) in [("sh check.sh", "1 hidden test"), (SUMMARY, "1 passed and 1 skipped")]
    {
        let history = History::new();
        history.sandbox.config(&format!("[workspace]\ncheck = '''{check}'''\n"));
        history.commit("Add two", "echo 'two() { :; }' >> lib.sh; echo two > tests/two.sh");
        history.mine(0, &[]);
        let task = history.task("add-two");
        history.solves(&task, FIX);
        history.fails(&task, "echo 'two() { exit 77; }' >> lib.sh", because);
    }
}

#[test]
fn unrelated_failures_neither_reject_a_commit_nor_count_against_an_attempt() {
    let history = History::new();
    history.commit("Break", "echo false > tests/unrelated.sh");
    history.add_function("two", "Add two");
    history.mine(0, &[]);
    let task = history.task("add-two");
    history.solves(&task, FIX);
    history.fails(&task, "true", "tests/two.sh");
}

#[test]
fn a_failed_setup_counts_against_an_attempt_only_if_the_true_fix_gets_past_it() {
    let history = History::new();
    history.add_function("two", "Add two");
    history.mine(0, &[]);
    let task = history.task("add-two");
    let verify = |task| history.grader().verify(task, &CancellationToken::new()).unwrap();
    let is_infrastructure = |grade| matches!(grade, Grade::InfrastructureFailure { .. });

    history.sandbox.config(&format!("{WORKSPACE}setup = 'test ! -e broken'\n"));
    assert_eq!(verify(&task), Grade::Solved);
    history.fails(&task, &format!("{FIX}; touch broken"), "the set-up command failed");
    let elsewhere = Task { solution: "1".repeat(40), ..task.clone() };
    assert!(is_infrastructure(verify(&elsewhere)));

    history.sandbox.config(&format!("{WORKSPACE}setup = 'false'\n"));
    assert!(is_infrastructure(verify(&task)));
    assert!(is_infrastructure(history.grade(&task, FIX)));
}

//! `eval mine`, and the grading of the tasks that it makes.

mod grading;
mod runners;

use std::fs;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use harness_tui::eval::{ExpectedResults, Task};
use rustix::process::{Pid, Signal, kill_process};

use crate::support::model::{Answer, Model};
use crate::support::sandbox::{Ran, Sandbox};
use crate::support::until;

/// A test runner that runs each file in `tests/` with the functions of `lib.sh`, and prints TAP.
const RUNNER: &str = r#". ./lib.sh
status=0
for test in tests/*.sh; do
  (. "./$test")
  case $? in
    0) echo "ok 1 - $test" ;;
    77) echo "ok 1 - $test # SKIP" ;;
    *) echo "not ok 1 - $test"; status=1 ;;
  esac
done
exit $status
"#;

const WORKSPACE: &str = "[workspace]\ncheck = 'sh check.sh'\n";

/// A repository whose history a test writes.
struct History {
    sandbox: Sandbox,
}

impl History {
    fn empty() -> Self {
        let history = Self { sandbox: Sandbox::new() };
        history
            .sh("git init -q -b main; git config user.name T; git config user.email t@example.com");
        history
    }

    /// A shell project with one commit, in which the function `one` is tested.
    fn new() -> Self {
        let history = Self::empty();
        history.sandbox.config(WORKSPACE);
        history.sandbox.write("check.sh", RUNNER);
        history.add_function("one", "Begin");
        history
    }

    /// Commits a function that prints its own name, and a test of it.
    fn add_function(&self, name: &str, message: &str) {
        self.commit(
            message,
            &format!(
                "mkdir -p tests; echo '{name}() {{ echo {name}; }}' >> lib.sh
                 echo '[ \"$({name})\" = {name} ]' > tests/{name}.sh"
            ),
        );
    }

    #[track_caller]
    fn commit(&self, message: &str, commands: &str) {
        self.sh(&format!("{commands}\ngit add -A; git commit -qm '{message}'"));
    }

    #[track_caller]
    fn sh(&self, commands: &str) -> String {
        let mut shell = Command::new("bash");
        shell.env_clear().env("PATH", "/usr/bin:/bin").env("HOME", self.sandbox.home());
        let output = shell.args(["-ec", commands]).current_dir(self.sandbox.project()).output();
        let output = output.unwrap();
        assert!(output.status.success(), "{commands}: {output:?}");
        String::from_utf8(output.stdout).unwrap()
    }

    fn folder(&self) -> PathBuf {
        self.sandbox.home().join("tasks")
    }

    #[track_caller]
    fn mine(&self, code: i32, flags: &[&str]) -> Ran {
        let folder = self.folder();
        let command = ["eval", "mine", "--output", folder.to_str().unwrap()];
        self.sandbox.exits(code, &[&command, flags].concat())
    }

    /// The task whose id ends with `words`.
    #[track_caller]
    fn task(&self, words: &str) -> Task {
        let tasks = Task::load_all(&self.folder()).unwrap();
        tasks.into_iter().find(|task| task.id.ends_with(words)).unwrap()
    }

    fn statement_file(&self, words: &str) -> PathBuf {
        self.folder().join(self.task(words).id).join("statement.md")
    }

    /// The reason that the log gives for the commit with this subject.
    #[track_caller]
    fn reason(&self, subject: &str) -> String {
        let log: toml::Value =
            toml::from_str(&self.sandbox.read(self.folder().join("mining.toml"))).unwrap();
        let mut commits = log["commit"].as_array().unwrap().iter();
        let commit = commits.find(|commit| commit["subject"].as_str() == Some(subject)).unwrap();
        commit.get("rejected").map_or("kept", |reason| reason.as_str().unwrap()).to_owned()
    }
}

#[track_caller]
fn says(text: &str, part: &str) {
    assert!(text.contains(part), "no {part:?} in:\n{text}");
}

#[test]
fn a_commit_with_code_and_tests_becomes_a_task_and_every_other_has_a_reason() {
    let history = History::new();
    history
        .add_function("two", "Add two (#7)\n\nSee https://host/pull/7\n\nSigned-off-by: T <t@t>");
    history.commit("Only code", "echo '# note' >> lib.sh");
    history.commit("Only tests", "echo true > tests/more.sh; echo text > README.md");
    history.commit("Refactor", "echo '# note' >> lib.sh; echo true >> tests/more.sh");
    history.commit("Large", "touch tests/data file{1..15}");
    history.commit("Inline", "printf '#[test]\\nfn works() {}\\n' > lib.rs");
    history.commit(
        "Tool",
        "echo '{\"devDependencies\": {\"a\": \"1\"}}' > package.json; touch tests/a",
    );
    history.add_function("three", "Fixes #12");
    history
        .sh("git switch -qc side HEAD~1; git commit -q --allow-empty -m Side; git switch -q main");
    history.sh("git merge -q side -m Merge");
    history.commit("Broken", "echo '# note' >> lib.sh; echo false > tests/broken.sh");

    let ran = history.mine(0, &[]);
    says(&ran.stdout, "Examined 12 commits, tested 4 and kept 1.");
    says(&ran.stdout, "2  it changes no tests");
    for (subject, reason) in [
        ("Begin", "no parent"),
        ("Only code", "no tests"),
        ("Only tests", "no code"),
        ("Refactor", "pass on its parent too"),
        ("Large", "more than 15 files"),
        ("Inline", "inside source files"),
        ("Tool", "adds a test dependency"),
        ("Fixes #12", "no text for a statement"),
        ("Merge", "is a merge"),
        ("Broken", "the check fails on it"),
    ] {
        says(&history.reason(subject), reason);
    }
    // Each rejected commit costs one run on it and one on its parent.
    assert_eq!(ran.stderr.matches("  testing ").count(), 2 + 2 + 6, "{}", ran.stderr);

    let task = history.task("add-two");
    assert_eq!(task.statement, "Add two");
    assert_eq!(task.hidden_tests, ["tests/two.sh"]);
    assert_eq!(history.sh(&format!("git rev-parse {}^", task.solution)).trim(), task.parent);
    let expected = ExpectedResults::Names {
        check_passes: true,
        fail_to_pass: ["tests/two.sh".to_owned()].into(),
        pass_to_pass: ["tests/one.sh".to_owned()].into(),
    };
    assert_eq!(task.expected, expected);
    let everything = history.sh("cat ~/tasks/*.toml ~/tasks/*/*");
    assert!(!everything.contains(history.sandbox.home().parent().unwrap().to_str().unwrap()));
    assert_eq!(history.sh("git status --short"), "");
}

#[test]
fn a_test_that_fails_only_sometimes_makes_no_task() {
    let history = History::new();
    let counter = history.sandbox.write(history.sandbox.home().join("signs/runs"), "");
    history.sandbox.config(&format!("{WORKSPACE}[sandbox]\nwrite = '~/signs'\n"));
    let test = format!("echo >> {0}; two && [ $(wc -l < {0}) -lt 5 ]", counter.display());
    history
        .commit("Flaky", &format!("echo 'two() {{ :; }}' >> lib.sh; echo '{test}' > tests/two.sh"));
    says(&history.mine(1, &[]).stderr, "no commit became a task");
    says(&history.reason("Flaky"), "different results from run to run");
}

#[test]
fn mining_continues_after_an_interruption_and_keeps_the_users_edits() {
    let history = History::new();
    history.add_function("two", "Add two");
    history.add_function("three", "Add three");
    history.add_function("four", "Add four");
    fs::create_dir(history.sandbox.home().join("signs")).unwrap();
    let sign = history.sandbox.home().join("signs/waiting");
    let wait = format!("[ -e tests/three.sh ] || {{ touch {}; sleep 600; }}", sign.display());
    history.sandbox.config(&format!(
        "[workspace]\ncheck = '{wait}; sh check.sh'\n[sandbox]\nwrite = '~/signs'\n"
    ));
    let mut command = history.sandbox.command(["eval", "mine", "--output", "../home/tasks"]);
    let child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    until(|| sign.exists());
    kill_process(Pid::from_child(&child), Signal::INT).unwrap();
    let ran = Ran::from(child.wait_with_output().unwrap());
    assert_eq!(ran.code, 130, "{ran:#?}");
    says(&ran.stdout, "Examined 2 commits, tested 2 and kept 2.");

    fs::write(history.statement_file("add-four"), "\u{feff}My own\r\nwords\r\n\r\n").unwrap();
    fs::remove_dir_all(history.folder().join(history.task("add-three").id)).unwrap();
    history.sandbox.config(WORKSPACE);
    assert!(!history.mine(0, &["--limit", "1"]).stderr.contains("testing"));
    let ran = history.mine(0, &[]);
    assert_eq!(ran.stderr.matches("Commit ").count(), 1, "{ran:#?}");
    says(&ran.stdout, "holds 2 tasks");
    assert_eq!(history.task("add-four").statement, "My own\nwords");
    assert_eq!(history.task("add-two").statement, "Add two");
}

#[test]
fn a_check_that_proves_nothing_is_explained_and_can_be_corrected() {
    let history = History::new();
    history.add_function("two", "Add two");
    history.sandbox.config("");
    says(&history.mine(2, &[]).stderr, "harness-tui setup");

    history.sandbox.config("[workspace]\ncheck = 'sh check.sh > /dev/null'\n");
    says(&history.mine(1, &[]).stdout, "neither names nor counts");
    history.sandbox.config(&format!("{WORKSPACE}setup = 'echo no such package; false'\n"));
    says(&history.mine(1, &["--retry"]).stderr, "no such package");
    says(&history.reason("Add two"), "the set-up fails on it");
    history.sandbox.config(&format!("{WORKSPACE}setup = 'grep -q two lib.sh'\n"));
    says(&history.mine(1, &["--retry"]).stdout, "the set-up fails on its parent");

    history.sandbox.config(WORKSPACE);
    says(&history.mine(1, &[]).stderr, "--retry");
    history.mine(0, &["--retry"]);
    assert_eq!(history.reason("Add two"), "kept");
}

#[test]
fn a_subfolder_of_a_shallow_clone_is_mined() {
    let history = History::new();
    history.commit("Move", "mkdir spec; git mv check.sh lib.sh tests spec");
    history.commit("Add two", "cd spec; echo 'two() { :; }' >> lib.sh; echo two > tests/two.sh");
    history.commit("Elsewhere", "touch other.sh other_test.sh");
    history.sh("git clone -q --depth 3 file://$PWD ../clone");
    let ran = history.mine(0, &["-C", "../clone/spec"]);
    says(&ran.stdout, "Examined 2 commits");
    says(&ran.stderr, "git fetch --unshallow");
    says(&history.reason("Move"), "shallow clone");
    assert_eq!(history.task("add-two").hidden_tests, ["spec/tests/two.sh"]);
}

#[test]
fn a_model_rewrites_unedited_statements_within_the_budget_and_never_sees_the_fix() {
    let history = History::new();
    for name in ["two", "three", "four"] {
        history.add_function(name, &format!("Add {name}"));
    }
    says(&history.mine(2, &["--rewrite"]).stderr, "no backend is chosen");
    history.mine(0, &[]);
    fs::write(history.statement_file("add-four"), "My own words").unwrap();
    let model = Model::start(|_| Answer::text("Write the function."));
    history.sandbox.config(&(model.config("openai") + WORKSPACE));

    let ran = history.mine(1, &["--rewrite", "--budget", "0.005"]);
    says(&ran.stdout, "Rewrote 1 statement");
    says(&ran.stderr, "the budget of $0.005 is used up");
    history.mine(0, &["--rewrite"]);
    let statements = ["two", "three", "four"].map(|name| history.task(name).statement);
    assert_eq!(statements, ["Write the function.", "Write the function.", "My own words"]);
    let requests = model.requests();
    assert_eq!(requests.len(), 2);
    for request in requests {
        says(request.last_user_text(), "+[ \"$(t");
        assert!(!request.body.to_string().contains("{ echo"), "{}", request.body);
    }
}

#[test]
fn a_damaged_task_folder_is_explained() {
    let history = History::new();
    let error = || Task::load_all(&history.folder()).unwrap_err().to_string();
    says(&error(), "can't read the task folder");
    history.mine(1, &[]);
    says(&error(), "holds no tasks");
    history.add_function("two", "Add two");
    history.mine(0, &[]);

    let statement = history.statement_file("add-two");
    fs::write(&statement, "\n").unwrap();
    says(&error(), "statement.md: the statement is empty");
    let file = statement.with_file_name("task.toml");
    let text = history.sandbox.read(&file);
    fs::write(&file, text.replace("parent = \"", "parent = \"--")).unwrap();
    says(&error(), "task.toml: `parent` and `solution` must be full commit hashes");
    fs::write(&file, text.replace("parent =", "parnet =")).unwrap();
    says(&error(), "parnet");
}

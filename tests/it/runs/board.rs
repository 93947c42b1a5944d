//! A board in this process, which follows runs that the real binary carries out.

use std::sync::Arc;
use std::time::Duration;

use harness_tui::board::{self, Board, ChangeStatus, DiffSize, Group, Row, Scope};
use harness_tui::config::Catalog;
use harness_tui::engine::OperatorCommand;
use harness_tui::engine::{Choice, RunStatus};
use harness_tui::project::Project;
use harness_tui::store::{
    PullRequestChecks, PullRequestRecord, PullRequestReview, PullRequestState,
};
use rustix::process::{Signal, kill_process};

use super::*;
use crate::support::model::{COST, Gate};

/// An open board, on which a test can wait.
pub(super) struct OpenBoard {
    pub project: Project,
    pub board: Board,
    runtime: tokio::runtime::Runtime,
}

impl OpenBoard {
    pub fn new(stage: &Stage, scope: Scope) -> Self {
        let catalog = Catalog::load(stage.sandbox.places(), Some(&stage.sandbox.config_file()));
        let project = Project::open(catalog.unwrap()).unwrap();
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
        Self { board: Board::open(&project, scope), project, runtime }
    }

    /// The run's row, once it is as `wanted`. Only the board's own signal makes this look again.
    #[track_caller]
    pub fn row(&mut self, run: &str, wanted: impl Fn(&Row) -> bool) -> Arc<Row> {
        loop {
            let mut rows = self.board.rows().iter();
            if let Some(row) = rows.find(|row| row.key.run.as_str() == run && wanted(row)) {
                return row.clone();
            }
            let changed =
                async { tokio::time::timeout(Duration::from_secs(60), self.board.changed()).await };
            let has_changed = self.runtime.block_on(changed).is_ok();
            assert!(has_changed, "run {run} never got there: {:#?}", self.board.rows());
        }
    }
}

/// For the prompt `Set FILE to WORDS`, its agent writes the words to the file, one a line.
fn writing() -> Stage {
    let stage = Stage::new(Model::start(|request| {
        let order = request.last_user_text().lines().find_map(|line| line.strip_prefix("Set "));
        match order.and_then(|order| order.split_once(" to ")) {
            Some((file, words)) if request.tool_results().is_empty() => {
                bash(&format!("printf '%s\\n' {words} > {file}"))
            }
            _ => Answer::text("Done."),
        }
    }));
    stage.sandbox.write(stage.sandbox.places().user_config(), "[permissions]\nallow = ['Bash']\n");
    stage
}

/// Carries a task out in the foreground, and gives the run's id.
#[track_caller]
fn complete(stage: &Stage, task: &str, more: &[&str]) -> String {
    stage.exits(0, &[&["run", task, "--team", "solo"], more].concat());
    stage.show()["run"].as_str().unwrap().to_owned()
}

#[test]
fn a_row_follows_a_run_from_its_first_ask_to_its_result() {
    let gate = Gate::default();
    let mut stage = Stage::with(
        Model::play([
            Answer::text("I will write it with sk-board-secret-123456789.")
                .and_tool("Bash", json!({"command": "sh -c 'seq 3 > new.txt'"})),
            Answer::text("All written.").and_wait(&gate),
        ]),
        "api_key_env = 'MOCK_KEY'\n[workspace]\ncheck = 'echo \"=== 3 passed in 0.1s ===\"'\n",
    );
    stage.sandbox.env("MOCK_KEY", "sk-board-secret-123456789");
    // The project has never had a run, so none of the folders to watch exists yet.
    let mut open = OpenBoard::new(&stage, Scope::Project);
    let id = stage.detach();

    let row = open.row(&id, |row| !row.asks.is_empty() && !row.preview.is_empty());
    assert_eq!((row.group, &*row.title, &*row.backend), (Group::NeedsYou, TASK, "mock"));
    says(&row.headline, &["wants to run", "seq 3"]);
    says(&row.preview[0], &["I will write it with"]);
    assert!(!format!("{row:?}").contains("sk-board-secret"), "{row:#?}");
    assert_eq!(open.board.inbox().len(), 1);
    assert!(row.matches("AUTH needs") && !row.matches("auth done"));
    says(
        &board::set_archived(&open.project, &row.key.run, true).unwrap_err().to_string(),
        &["stop it"],
    );

    let allow = OperatorCommand::Answer { ask: row.asks[0].id, choice: Choice::Allow, text: None };
    let answer = || board::send(&open.project, &row.key.run, allow.clone());
    answer().unwrap();
    says(&answer().unwrap_err().to_string(), &["no longer open"]);
    open.row(&id, |row| row.group == Group::Working && row.headline == "developer: thinking");

    gate.open();
    let size = Some(DiffSize { files: 1, added: 3, removed: 0 });
    let row = open.row(&id, |row| !row.is_live && row.diff == size);
    assert_eq!((row.group, &*row.headline), (Group::ReadyToReview, "check passed: 3 passed"));
    assert_eq!(row.preview.last().unwrap(), "All written.");
    assert!((open.board.usage_today().usd - 2.0 * COST).abs() < 1e-9);
}

#[test]
fn a_killed_hub_does_not_stay_working_and_a_live_one_can_be_stopped() {
    let stage = Stage::new(Model::play([Answer::text("Thinking").hang()]));
    let mut open = OpenBoard::new(&stage, Scope::Project);
    let killed = stage.detach();
    open.row(&killed, |row| row.group == Group::Working && row.preview == ["Thinking"]);
    kill_process(stage.sandbox.hubs()[0], Signal::KILL).unwrap();
    let row = open.row(&killed, |row| row.status == RunStatus::Interrupted);
    assert_eq!((row.group, row.is_live), (Group::NeedsYou, false));

    let stopped = stage.detach();
    let row = open.row(&stopped, |row| row.group == Group::Working);
    board::stop(&open.project, &row.key.run).unwrap();
    open.row(&stopped, |row| row.status == RunStatus::Cancelled && row.group == Group::Done);
}

#[test]
fn a_row_says_whether_the_present_result_is_applied() {
    let stage = writing();
    stage.shell("git init -q && echo old > a.txt && git add . && git commit -qm Start");
    let id = complete(&stage, "Set a.txt to new", &[]);
    let mut open = OpenBoard::new(&stage, Scope::Project);
    let mut after = |args: &[&str], changes, group| {
        stage.exits(0, args);
        open.row(&id, |row| !row.is_live && (row.changes, row.group) == (changes, group));
    };
    after(&["apply"], ChangeStatus::Applied, Group::Done);
    after(&["apply", "--undo"], ChangeStatus::Unapplied, Group::ReadyToReview);
    after(&["apply", "--branch", "topic"], ChangeStatus::Committed, Group::Done);
    after(&["message", "Set b.txt to more"], ChangeStatus::Unapplied, Group::ReadyToReview);
    after(&["discard", "--yes"], ChangeStatus::Discarded, Group::Done);
}

#[test]
fn unapplied_runs_that_change_the_same_lines_are_pointed_out() {
    let stage = writing();
    stage.shell("seq 9 > a.txt");
    let first = complete(&stage, "Set a.txt to one 2 3 4 5 6 7 8 9", &[]);
    let follower = complete(&stage, "Set a.txt to uno 2 3 4 5 6 7 8 9", &["--from", &first]);
    let elsewhere = complete(&stage, "Set a.txt to 1 2 3 4 5 6 7 8 nine", &[]);
    // The last run has another base, in which the lines have moved.
    stage.sandbox.write("a.txt", "1\n2\n3\n4\nmore\n5\n6\n7\n8\n9\n");
    let rival = complete(&stage, "Set a.txt to 1 2 3 4 more 5 6 7 8 neun", &[]);

    let mut open = OpenBoard::new(&stage, Scope::Project);
    // The newest runs are measured first, and each is compared before the next is measured.
    let row = open.row(&rival, |row| !row.overlaps.is_empty());
    assert_eq!(row.overlaps[0].run.as_str(), elsewhere);
    assert_eq!(row.overlaps[0].files, ["a.txt"]);
    open.row(&first, |row| row.diff.is_some());
    let later = complete(&stage, "Set b.txt to unrelated", &[]);
    open.row(&later, |row| !row.is_live && row.diff.is_some_and(|size| size.files == 1));
    let overlaps =
        [&first, &follower, &elsewhere, &rival].map(|id| open.row(id, |_| true).overlaps.len());
    assert_eq!(overlaps, [0, 0, 1, 1]);

    stage.exits(0, &["apply", &rival]);
    open.row(&elsewhere, |row| row.overlaps.is_empty());
}

#[test]
fn titles_archiving_and_pull_requests_are_kept_and_shown() {
    let stage = writing();
    let id = complete(&stage, "Set a.txt to new", &[]);
    let mut open = OpenBoard::new(&stage, Scope::Project);
    let run = open.row(&id, |_| true).key.run.clone();
    let project = open.project.clone();

    board::rename(&project, &run, " A better title\nand more").unwrap();
    open.row(&id, |row| row.title == "A better title");
    says(&stage.exits(0, &["runs"]).stdout, &["A better title"]);

    stage.exits(0, &["apply"]);
    let request = PullRequestRecord {
        number: Some(212),
        url: None,
        remote: "origin".to_owned(),
        branch: "topic".to_owned(),
        state: PullRequestState::Open,
        checks: PullRequestChecks::Failed { names: vec!["lint".to_owned()] },
        review: PullRequestReview::None,
        unresolved_comments: 0,
    };
    let update = |change: fn(&mut PullRequestRecord)| {
        let layout = &project.layout;
        layout
            .update_pull_request(&run, |known| change(known.get_or_insert(request.clone())))
            .unwrap();
    };
    update(|_| {});
    open.row(&id, |row| row.group == Group::NeedsYou && row.headline == "CI failed on #212: lint");
    update(|request| request.checks = PullRequestChecks::Passed);
    open.row(&id, |row| row.group == Group::Done);
    std::thread::scope(|scope| {
        for _ in 0..8 {
            scope.spawn(|| update(|request| request.unresolved_comments += 1));
        }
    });
    open.row(&id, |row| row.headline == "8 unresolved comments on #212");

    board::set_archived(&project, &run, true).unwrap();
    board::rename(&project, &run, "").unwrap();
    open.row(&id, |row| row.is_archived && row.title == "Set a.txt to new");
    assert_eq!(open.board.group(Group::NeedsYou).count(), 0);
}

#[test]
fn a_run_whose_published_files_are_lost_is_read_from_the_journal() {
    let stage = writing();
    let applied = complete(&stage, "Set a.txt to one two", &[]);
    stage.exits(0, &["apply"]);
    let damaged = complete(&stage, "Set b.txt to one", &[]);
    let folder = stage.sandbox.layout().board_folder();
    fs::remove_dir_all(&folder).unwrap();
    stage.sandbox.write(folder.join(format!("{damaged}.progress")), "");

    let mut open = OpenBoard::new(&stage, Scope::Project);
    let row = open.row(&applied, |row| row.diff.is_some_and(|size| size.added == 2));
    assert_eq!((row.changes, &*row.backend), (ChangeStatus::Applied, "mock"));
    assert_eq!(row.preview, ["Done."]);
    open.row(&damaged, |row| row.group == Group::ReadyToReview);
}

#[test]
fn the_runs_of_all_projects_are_listed_even_of_one_that_is_new() {
    let stage = writing();
    let here = complete(&stage, "Set a.txt to here", &[]);
    let mut open = OpenBoard::new(&stage, Scope::AllProjects);
    open.row(&here, |_| true);

    let other = stage.sandbox.project().with_file_name("other");
    fs::create_dir(&other).unwrap();
    let other = other.to_str().unwrap();
    stage.exits(0, &["-C", other, "run", "Set a.txt to there", "--team", "solo"]);
    let listed = stage.exits(0, &["runs", "--all", "--json"]).json();
    assert_eq!(column(&listed, "task"), json!(["Set a.txt to there", "Set a.txt to here"]));
    assert_eq!(listed[0]["project"], other);
    says(&stage.exits(0, &["runs", "--all"]).stdout, &["PROJECT", other]);
    assert!(!stage.exits(0, &["runs"]).stdout.contains("to there"));

    let row = open.row(listed[0]["run"].as_str().unwrap(), |row| row.group == Group::ReadyToReview);
    assert_eq!(row.project.name, "other");
    let project = board::open_project(&open.project, &row).unwrap();
    assert_eq!(project.journal().unwrap().find(None).unwrap(), row.key.run);
}

#[test]
fn the_run_that_picks_a_team_has_no_row_but_its_cost_counts() {
    let stage = Stage::new(Model::start(|request| {
        let mut lines = request.last_user_text().lines();
        let option = lines.find_map(|line| Some(line.split_once(". solo: ")?.0));
        let vote = |option| json!({"vote": {"option": option, "reason": "It is small"}});
        Answer::text(option.map_or("Done.".to_owned(), |option| vote(option).to_string()))
    }));
    stage.exits(0, &["run", TASK, "--team", "auto"]);
    let mut open = OpenBoard::new(&stage, Scope::Project);
    open.row(stage.show()["run"].as_str().unwrap(), |row| row.team == "solo");
    assert_eq!(open.board.rows().len(), 1);
    assert!((open.board.usage_today().usd - 2.0 * COST).abs() < 1e-9);
}

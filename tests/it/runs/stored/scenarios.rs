//! The runs that a fixture holds. Together they emit every kind of event.
//!
//! The stored runs of earlier versions go on against this file's model, so its answers to their
//! tasks must stay as they are.

use std::sync::Mutex;

use harness_tui::config::Catalog;
use harness_tui::engine::{
    Breakpoint, ContinuedSession, OperatorCommand, Pace, Reroute, Run, StepId,
};
use harness_tui::hub::{Client, ClientRole, Update};
use harness_tui::project::Project;
use harness_tui::turn::Usage;
use rustix::process::{Signal, kill_process};

use super::*;

/// Completed, rewound, completed again and applied.
pub const APPLIED: &str = "Write first.txt";
/// Parked on a conflict between two delegates.
pub const PARKED: &str = "Have both write shared.txt";
/// Its hub was killed after the agent had written a file.
pub const KILLED: &str = "Write killed.txt";
pub const IN_PLACE: &str = "Write in-place.txt";

const TEAMS: [(&str, &str); 8] = [
    ("raced", "[[stage]]\npattern = 'race'\nagents = ['ann', 'bob']\njudge = 'judge'"),
    ("one", "[[stage]]\nagent = 'ann'"),
    ("approved", "[[stage]]\nagent = 'ann'\napprove = true"),
    ("led", "[[stage]]\nagent = 'lead'\ndelegates = ['ann', 'bob']"),
    ("review", "input = 'diff'\n[[stage]]\nagent = 'critic'\nowes = 'verdict'"),
    ("reflected", "[[stage]]\nagent = 'careful'"),
    (
        "board",
        "[[stage]]\npattern = 'blackboard'\n[[stage.member]]\nagent = 'scribe'\nwrites = 'plan.md'",
    ),
    (
        "loop",
        "[[stage]]\npattern = 'consensus-loop'\nworkers = ['ann']\nowner = 'owner'\n\
         validators = ['voter', 'second-voter']",
    ),
];

const AGENTS: [(&str, &str); 10] = [
    ("judge", "tools: [Read]"),
    ("lead", "tools: []"),
    ("ann", ""),
    ("bob", ""),
    ("scribe", ""),
    ("careful", "reflect: true\nreflector: critic"),
    ("critic", "tools: [Read]"),
    ("voter", "tools: [Read]"),
    ("second-voter", "tools: [Read]"),
    ("owner", "tools: []"),
];

/// An empty sandbox whose backend plays every agent of the scenarios.
pub fn stage() -> Stage {
    let seen = Mutex::new(BTreeSet::new());
    let model = Model::start(move |request| {
        let is_first_time = |what| seen.lock().unwrap().insert(what);
        answer(request, &is_first_time)
    });
    Stage::with(model, "[limits]\npermission_wait = '1s'\n")
}

fn answer(request: &Request, is_first_time: &dyn Fn(&'static str) -> bool) -> Answer {
    let name = request.system.lines().next().unwrap().trim_start_matches("You are ");
    let (prompt, has_acted) = (request.last_user_text(), !request.tool_results().is_empty());
    let file = prompt.split_whitespace().rfind(|word| word.ends_with(".txt")).unwrap_or("x.txt");
    let json = |value: Value| Answer::text(value.to_string());
    match name {
        "lead" if has_results(request) => Answer::text("All done."),
        "lead" if file == "slow.txt" && is_first_time("slow") => Answer::text("Thinking").hang(),
        "lead" => {
            let part = |agent| json!({"agent": agent, "prompt": "Write shared.txt"});
            let plan = json!({"type": "parallel", "agents": [part("ann"), part("bob")]});
            Answer::text(delegation(plan))
        }
        "voter" | "second-voter" => json(json!({"vote": {"verdict": "pass", "score": 1}})),
        "judge" if prompt.contains("picked.txt") => Answer::text("Thinking").hang(),
        "judge" => json(json!({"vote": {"option": 1, "reason": "It is clearer"}})),
        "owner" => json(json!({"decision": {"action": "proceed"}})),
        "critic" if prompt.contains("careful.txt") && is_first_time("fault") => {
            json(json!({"findings": [{"severity": "HIGH", "issue": "It is too short"}]}))
        }
        "critic" => json(json!({"findings": [], "verdict": "pass"})),
        "scribe" if !has_acted => {
            let page = prompt.lines().find_map(|line| line.strip_prefix("- Write ")).unwrap();
            write(page, "# The plan\n")
        }
        _ if file == "limited.txt" && is_first_time("rate limit") => {
            Answer::status(429, &[("retry-after", "1")])
        }
        _ if file == "limited.txt" && is_first_time("failure") => Answer::status(400, &[]),
        _ if file == "slow.txt" => Answer::text("Thinking").hang(),
        _ if file == "killed.txt" && has_acted && !prompt.contains("cut off") => {
            Answer::text("Thinking").hang()
        }
        _ if has_acted => Answer::text("Done.\n\n{\"notes\": \"Keep files short.\"}"),
        _ if file == "asked.txt" => bash("echo allowed > asked.txt"),
        _ => write(file, &format!("{name} wrote this\n")),
    }
}

/// Fills the sandbox with a project and its runs.
pub fn play(stage: &Stage) {
    for (name, header) in AGENTS {
        let file = format!("---\nname: {name}\ndescription: x\n{header}\n---\nYou are {name}\n");
        stage.sandbox.write(stage.sandbox.home().join(format!(".claude/agents/{name}.md")), file);
    }
    for (name, team) in TEAMS {
        stage.sandbox.write(stage.sandbox.places().config.join(format!("teams/{name}.toml")), team);
    }
    stage.sandbox.write("README.md", "A sample.\n");
    stage.sandbox.write(".harness/config.toml", "[workspace]\ncheck = 'test -f README.md'\n");
    stage.git(&["init", "-q", "-b", "main", "--template="]);
    stage.git(&["add", "."]);
    stage.git(&["-c", "user.name=t", "-c", "user.email=t@example.com", "commit", "-qm", "Start"]);
    stage.exits(0, &["trust", "--yes"]);
    stage.exits(0, &["memory", "set", "style", "Short files"]);
    let run = |code, task: &str, team: &str, more: &[&str]| {
        stage.exits(code, &[&["run", task, "--team", team], more].concat())
    };

    run(0, APPLIED, "approved", &[]);
    stage.exits(0, &["rewind", "2", "--prompt", "Write second.txt"]);
    stage.exits(0, &["resume"]);
    stage.exits(0, &["apply"]);

    run(0, "Review it", "review", &[]);
    run(0, "Write careful.txt", "reflected", &[]);
    run(0, "Write voted.txt", "loop", &["--mode", "mvp"]);
    run(3, PARKED, "led", &[]);

    run(3, "Resolve a conflict", "led", &[]);
    stage.exits(0, &["answer", &stage.ask(), "ours"]);
    stage.exits(0, &["resume"]);

    run(3, "Write limited.txt", "one", &["--budget", "0.005"]);
    stage.exits(0, &["answer", &stage.ask(), "raise", "--text", "1"]);
    stage.exits(0, &["resume"]);

    run(0, "Write asked.txt", "one", &["--detach"]);
    assert_eq!(stage.at_rest()["status"], "waiting");
    stage.exits(0, &["answer", &stage.ask(), "allow"]);
    stage.exits(0, &["resume"]);

    // A rewind is abandoned if it can't lock the folder that it has to restore.
    run(0, "Plan it", "board", &[]);
    let workspaces = stage.sandbox.places().state.join("workspaces");
    let lock = workspaces.read_dir().unwrap().next().unwrap().unwrap().path().join("project.lock");
    fs::remove_file(&lock).unwrap();
    fs::create_dir(&lock).unwrap();
    stage.exits(1, &["rewind", "2"]);
    fs::remove_dir(&lock).unwrap();

    run(0, "Write rebased.txt", "one", &[]);
    stage.sandbox.write("newer.txt", "The project has moved on.\n");
    stage.exits(0, &["rebase"]);

    run(0, "Write raced.txt", "raced", &[]);
    stage.exits(0, &["pick", "B"]);
    run(0, "Write picked.txt", "raced", &["--detach"]);
    stage.model.wait_for(|request| {
        request.system.starts_with("You are judge")
            && request.last_user_text().contains("picked.txt")
    });
    stage.exits(0, &["pick", "A"]);
    stage.at_rest();

    debug(stage);
    queue(stage);

    run(0, KILLED, "one", &["--detach"]);
    stage.model.wait_for(|it| it.last_user_text().contains(KILLED) && it.messages.len() > 1);
    stage.sandbox.hubs().into_iter().for_each(|hub| kill_process(hub, Signal::KILL).unwrap());
    stage.at_rest();

    run(4, "Write unwanted.txt", "one", &["--check", "! test -e unwanted.txt"]);

    let picture = stage.sandbox.home().join("shot.png");
    fs::write(&picture, crate::support::png(40, 30)).unwrap();
    run(0, "Write slow.txt again", "one", &["--detach"]);
    stage.model.wait_for(|request| request.last_user_text().contains("slow.txt again"));
    stage.exits(
        0,
        &["message", "Write quick.txt", "--interrupt", "--image", picture.to_str().unwrap()],
    );
    stage.at_rest();
    stage.exits(0, &["message", "Write later.txt"]);
    let earlier = stage.show()["run"].as_str().unwrap().to_owned();
    run(0, "Go on from it", "one", &["--from", &earlier]);

    run(0, IN_PLACE, "one", &["--in-place"]);

    run(0, "Write reclaimed.txt", "one", &[]);
    let token = stage.sandbox.places().state.join("keys/operator-token");
    let kept = fs::read(&token).unwrap();
    fs::remove_file(&token).unwrap();
    stage.exits(0, &["reclaim", "--yes"]);
    fs::write(token, kept).unwrap();
}

/// Has one run wait in the queue until another is stopped.
fn queue(stage: &Stage) {
    let file = stage.sandbox.places().user_config();
    let config = stage.sandbox.read(&file);
    stage.sandbox.write(&file, format!("{config}[limits]\nruns = 1\n"));
    let ahead = stage.exits(0, &["run", "Write slow.txt first", "--team", "one", "--detach"]);
    stage.exits(0, &["run", "Write queued.txt", "--team", "one", "--detach"]);
    stage.exits(0, &["stop", ahead.stdout.trim()]);
    assert_eq!(stage.at_rest()["status"], "completed");
    stage.sandbox.write(&file, config);
}

/// Uses the debugger's commands on one run, and stops it.
fn debug(stage: &Stage) {
    stage.exits(0, &["run", "Write slow.txt", "--team", "led", "--detach", "--check", ""]);
    stage.model.wait_for(|request| request.last_user_text().contains("slow.txt"));
    let project = Project::open(Catalog::load(stage.sandbox.places(), None).unwrap()).unwrap();
    let id = project.journal().unwrap().find(None).unwrap();
    let client = Client::connect(&project, &id, ClientRole::Operator).unwrap().unwrap();
    let mut client = client.caught_up().unwrap();
    let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
    let mut order = |command, then: &dyn Fn(&Run) -> bool| {
        // Commands that come from another machine have an id.
        match command {
            OperatorCommand::Message { .. } => client.send_once("first".to_owned(), command),
            _ => client.send(command),
        }
        let mut accepted = false;
        while !(accepted && then(client.run())) {
            match runtime.block_on(client.next()).unwrap() {
                Update::Accepted => accepted = true,
                Update::Refused(refusal) => panic!("{refusal}"),
                _ => {}
            }
        }
    };

    let [lead, ann, bob] = [0, 1, 2].map(StepId::from_index);
    let breakpoint = Breakpoint::Agent("bob".to_owned());
    let to = Reroute { model: Some("mock-model".to_owned()), ..Reroute::default() };
    order(OperatorCommand::SetPace { pace: Pace::Plan }, &|_| true);
    order(OperatorCommand::SetBreakpoint { breakpoint: breakpoint.clone() }, &|_| true);
    order(OperatorCommand::Message { step: lead, content: "Hurry".into() }, &|_| true);
    order(OperatorCommand::Interrupt, &|run| run.is_stopped());
    order(OperatorCommand::Resume, &|run| !run.asks.open().is_empty());
    order(OperatorCommand::EditPrompt { step: ann, prompt: "Write slow.txt".to_owned() }, &|_| {
        true
    });
    order(OperatorCommand::Reroute { step: ann, to }, &|_| true);
    order(OperatorCommand::SetPace { pace: Pace::Auto }, &|run| run.stepping.paused_at().is_some());
    order(OperatorCommand::ClearBreakpoint { breakpoint }, &|_| true);
    order(OperatorCommand::ApprovePlan { step: lead }, &|run| run[bob].is_completed());
    order(OperatorCommand::Skip { step: StepId::from_index(3) }, &|_| true);
    order(OperatorCommand::Unset { step: StepId::from_index(3) }, &|_| true);
    order(OperatorCommand::Cancel { step: ann }, &|run| run[ann].result().is_some());
    let session = ContinuedSession { conversation: "[]".to_owned(), folder: "/elsewhere".into() };
    order(OperatorCommand::HandBack { step: lead, change: None, session: Some(session) }, &|_| {
        true
    });
    let usage = Usage { input: 10, ..Usage::default() };
    order(OperatorCommand::PayForDraft { backend: "mock".to_owned(), usage }, &|_| true);
    order(OperatorCommand::Stop, &|run| run.is_stopped());
    drop(client);
    stage.at_rest();
}

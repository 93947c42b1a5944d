//! The figure of each pattern in the graph, for the shipped teams.

use harness_tui::config::Catalog;
use harness_tui::engine::patterns::PatternConfig;
use harness_tui::engine::patterns::fan_out::{Each, FanOut};
use harness_tui::engine::{Choice, Input, OperatorCommand, Pace};
use harness_tui::tui::view::{Appearance, Graph, Terminal, Theme, team_shape};
use insta::assert_snapshot;
use ratatui::buffer::Buffer;
use ratatui::style::Modifier;
use serde_json::json;

use super::play::{Play, agent, id, stage};
use super::{draw, find, text};
use crate::support::sandbox::Sandbox;

const CLEAN: &str = r#"{"verdict": "pass"}"#;
const HIGH: &str = r#"{"findings": [{"severity": "HIGH", "issue": "Wrong"}]}"#;

/// The team, once its steps from the first have given these replies.
fn played(team: &str, replies: &[&str]) -> Play {
    let cast = Catalog::load(Sandbox::new().places(), None).unwrap().resolve_team(team).unwrap();
    let mut play = Play::staged(cast.team.stages, cast.agents, 4);
    for (step, reply) in (1..).zip(replies) {
        play.reply(step, reply);
        let ask = play.engine.run().inbox().next().map(|ask| ask.id);
        if let Some(ask) = ask {
            play.command(OperatorCommand::Answer { ask, choice: Choice::Approve, text: None });
        }
    }
    play
}

fn vote() -> Play {
    let ballot = r#"{"ballot": {"question": "Can input reach the query?", "options": ["Pass: It is escaped", "Fail: Through /login"]}}"#;
    let votes = [r#"{"vote": {"option": 1}}"#, r#"{"vote": {"option": 2}}"#];
    played("review-team", &[CLEAN, HIGH, CLEAN, ballot, votes[0], votes[1]])
}

fn debate() -> Play {
    let sides =
        r#"{"ballot": {"question": "How to stay signed in?", "options": ["Sessions", "Tokens"]}}"#;
    let tie = r#"{"vote": {"option": "tie"}}"#;
    played("debate-team", &[sides, "For", "Against", "Why?", "So", "So", tie, "For"])
}

/// The operator has edited the queries while the crawler's findings wait to be read.
fn blackboard() -> Play {
    let mut play = played("research-team", &[]);
    let pages = |queries: &str, findings: &str| {
        let pages = [
            ("plan.md", "# Question\n# Sub-questions"),
            ("queries.md", queries),
            ("findings.md", findings),
        ];
        Input::BlackboardRead(pages.map(|(file, text)| (file.into(), text.into())).into())
    };
    play.handle(pages("# Queries", ""));
    play.reply(1, "Done");
    play.command(OperatorCommand::SetPace { pace: Pace::Step });
    play.handle(pages("# Queries", "# Sources"));
    play.reply(2, "Done");
    play.handle(pages("# Queries\nMine", "# Sources"));
    play
}

fn fan_out() -> Play {
    let items = ["auth", "billing", "search", "mail", "export", "admin", "audit", "help"];
    let (agents, aggregator) = (vec!["scout".into()], Some("editor".into()));
    let each = PatternConfig::Each(Each {
        fan_out: FanOut { agents, aggregator },
        items: items.map(Into::into).into(),
        shards: None,
    });
    let mut play =
        Play::start(stage(each, &[]), vec![agent("scout", None), agent("editor", None)], 2);
    (1..=3).for_each(|step| play.reply(step, "Done"));
    play.command(OperatorCommand::Skip { step: id(6) });
    play
}

fn pipeline() -> Play {
    played("dev-team", &["Plan", "Built", "Built", HIGH, "Mended"])
}

fn pool() -> Play {
    let pick = json!({"delegation_request": {"agent": "be-security", "prompt": "Look"}});
    played("be-team", &["Design", "Built", "Built", &pick.to_string()])
}

type Figure = (&'static str, fn() -> Play);

const FIGURES: [Figure; 6] = [
    ("vote", vote),
    ("debate", debate),
    ("blackboard", blackboard),
    ("fan_out", fan_out),
    ("pipeline", pipeline),
    ("pool", pool),
];

fn graph(play: &Play, size: (u16, u16)) -> Buffer {
    draw(size, |buf, area| Graph::default().draw(buf, area, play.scene(), None))
}

#[test]
fn each_pattern_has_its_own_figure() {
    for (name, play) in FIGURES {
        let mut play = play();
        let mut screens = [(38, 8), (76, 23)].map(|size| text(&graph(&play, size))).to_vec();
        play.look =
            Appearance::new(&Theme::default(), Terminal { ascii: true, ..Terminal::default() });
        screens.push(text(&graph(&play, (58, 17))));
        assert!(screens[2].is_ascii(), "{}", screens[2]);
        let screens: Vec<_> = screens.iter().map(|screen| screen.trim_matches('\n')).collect();
        assert_snapshot!(name, screens.join("\n==\n"));
    }
}

#[test]
fn every_figure_fits_any_size_and_shows_who_works() {
    for (name, play) in FIGURES {
        let play = play();
        for (width, height) in (0..64).flat_map(|width| [0, 2, 3, 4, 8, 13, 30].map(|h| (width, h)))
        {
            let mut graph = Graph::default();
            let buf = draw((width, height), |buf, area| graph.draw(buf, area, play.scene(), None));
            for step in play.engine.run().running.iter().filter(|_| width >= 38 && height >= 8) {
                let is_shown = buf.area.positions().any(|at| graph.hit(at) == Some(*step));
                assert!(is_shown, "step {step} of {name}:\n{}", text(&buf));
            }
        }
    }
}

#[test]
fn each_advocate_has_a_seat_of_its_own() {
    let (play, mut graph) = (debate(), Graph::default());
    let screen = draw((58, 17), |buf, area| graph.draw(buf, area, play.scene(), Some(id(9))));
    let [left, right] = ["✓ advocate", "⠋ advocate"].map(|seat| find(&screen, seat));
    assert_eq!([left, right].map(|at| graph.hit(at)), [Some(id(8)), Some(id(9))]);
    assert_eq!(
        [left, right].map(|at| screen[at].modifier.contains(Modifier::REVERSED)),
        [false, true]
    );
}

#[test]
fn previews() {
    let catalog = Catalog::load(Sandbox::new().places(), None).unwrap();
    let mut screens = String::new();
    for name in ["web-app", "dev-team", "review-team", "debate-team", "cfn-loop", "research-team"] {
        let (cast, look) = (catalog.resolve_team(name).unwrap(), Appearance::default());
        for size in [(59, 7), (72, 15)] {
            let shape =
                draw(size, |buf, area| team_shape(buf, area, &look, &cast.team, &cast.agents));
            screens += &format!("== {name} {}x{}\n{}\n", size.0, size.1, text(&shape).trim_end());
        }
    }
    assert_snapshot!(screens);
}

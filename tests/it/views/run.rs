//! The graph, the steps and the timeline.

use std::time::Duration;

use harness_tui::engine::patterns::PatternConfig;
use harness_tui::engine::patterns::fan_out::FanOut;
use harness_tui::engine::patterns::single::Single;
use harness_tui::engine::{OperatorCommand, Team};
use harness_tui::tui::view::{Graph, Steps, team_shape};
use harness_tui::turn::{Failure, Outage, OutageKind};
use insta::assert_snapshot;
use ratatui::buffer::Buffer;
use ratatui::style::Modifier;

use super::play::{Play, id, specialists, stage};
use super::{at_three_sizes, draw, find, text};

fn steps_of(play: &Play, steps: &mut Steps) -> Buffer {
    draw((90, 12), |buf, area| steps.draw(buf, area, play.scene(), true))
}

#[track_caller]
fn row(play: &Play, wanted: &str) -> String {
    let screen = text(&steps_of(play, &mut Steps::default()));
    screen.lines().find(|line| line.contains(wanted)).expect(&screen).to_owned()
}

#[test]
fn graph() {
    let play = Play::midway();
    assert_snapshot!(at_three_sizes(|buf, area| Graph::default().draw(
        buf,
        area,
        play.scene(),
        None
    )));
}

#[test]
fn graph_of_a_crowd() {
    let mut play = Play::crowd(64, 4);
    (1..=20).for_each(|step| play.reply(step, "Done."));
    assert_snapshot!(at_three_sizes(|buf, area| Graph::default().draw(
        buf,
        area,
        play.scene(),
        None
    )));
}

#[test]
fn team() {
    let agents = specialists();
    let stages = vec![
        stage(PatternConfig::Single(Single { agent: "architect".into() }), &agents[1..3]),
        stage(
            PatternConfig::FanOut(FanOut {
                agents: vec!["frontend".into(), "ios".into()],
                aggregator: None,
            }),
            &[],
        ),
    ];
    let team = Team { name: "apps".into(), stages, ..Team::default() };
    let look = Default::default();
    assert_snapshot!(at_three_sizes(|buf, area| team_shape(buf, area, &look, &team, &agents)));
}

#[test]
fn steps() {
    let play = Play::midway();
    assert_snapshot!(at_three_sizes(|buf, area| Steps::default().draw(
        buf,
        area,
        play.scene(),
        false
    )));
}

#[test]
fn timeline() {
    let play = Play::midway();
    assert_snapshot!(at_three_sizes(|buf, area| {
        Steps::default().draw_timeline(buf, area, play.scene(), false);
    }));
}

#[test]
fn a_node_is_hit_and_highlighted() {
    let (play, mut graph) = (Play::midway(), Graph::default());
    let screen = draw((58, 17), |buf, area| graph.draw(buf, area, play.scene(), Some(id(2))));
    assert_eq!(graph.hit(find(&screen, "backend")), Some(id(3)));
    assert_eq!(graph.hit(find(&screen, "HUB")), None);
    assert!(screen[find(&screen, "database")].modifier.contains(Modifier::REVERSED));
    assert!(!screen[find(&screen, "backend")].modifier.contains(Modifier::REVERSED));
}

#[test]
fn a_working_agent_is_shown_and_keeps_its_seat() {
    let (mut play, mut graph) = (Play::crowd(40, 4), Graph::default());
    let mut screen =
        |play: &Play| draw((50, 8), |buf, area| graph.draw(buf, area, play.scene(), None));
    let seat = find(&screen(&play), "worker-04");
    for step in (1..=30).filter(|step| *step != 4) {
        play.reply(step, "Done.");
        let screen = screen(&play);
        assert_eq!(find(&screen, "worker-04"), seat);
        for running in &play.engine.run().running {
            find(&screen, play.engine.run()[*running].name());
        }
    }
}

#[test]
fn a_held_step_counts_down() {
    let mut play = Play::hub();
    let retry_after = Some(Duration::from_secs(90));
    play.fail(
        1,
        Failure::Outage(Outage {
            kind: OutageKind::RateLimit,
            message: "slow down".into(),
            retry_after,
        }),
    );
    assert!(row(&play, "architect").contains("claude is rate-limited 1:30"));
    assert!(row(play.after(48), "architect").contains("claude is rate-limited 0:42"));
}

#[test]
fn presets_and_takes_are_marked() {
    let mut play = Play::midway();
    play.command(OperatorCommand::Skip { step: id(5) });
    assert!(row(&play, "ios").contains("will be skipped"));
    play.command(OperatorCommand::AnswerByHand { step: id(5), text: "Done.".into() });
    assert!(row(&play, "ios").contains("answered by hand"));

    let mut play = Play::crowd(2, 2);
    play.reply(1, "Done.");
    play.rewind(1);
    assert!(row(&play, "worker-01").contains("take 2"));
}

#[test]
fn the_selection_follows_the_tree_and_scrolls_into_view() {
    let (play, mut steps) = (Play::midway(), Steps::default());
    steps.select(id(4));
    steps.move_by(play.engine.run(), 1);
    assert_eq!(steps.selected(), Some(id(8)));

    let play = Play::fan_out(vec!["worker".to_owned(); 2_000], 4);
    let mut steps = Steps::default();
    steps.move_by(play.engine.run(), isize::MAX);
    let screen = steps_of(&play, &mut steps);
    assert_eq!(steps.hit(find(&screen, "1995")), Some(id(1995)));
    steps.scroll(isize::MIN);
    find(&steps_of(&play, &mut steps), " 1 worker");
    assert_eq!(steps.selected(), Some(id(2_000)));
}

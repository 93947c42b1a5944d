use harness_tui::config::{BUILT_IN, Catalog, ResolvedTeam};
use harness_tui::engine::patterns::PatternConfig;
use harness_tui::engine::patterns::fan_out::FanOut;
use harness_tui::engine::patterns::single::Single;

use super::{agent, agent_file, load};
use crate::support::sandbox::Sandbox;

fn source_in<'a>(cast: &'a ResolvedTeam, name: &str) -> Option<&'a str> {
    cast.agents.iter().find(|agent| agent.name == name).map(|agent| agent.source.as_str())
}

fn problems(catalog: &Catalog, team: &str) -> Vec<String> {
    let found = catalog.resolve_team(team).unwrap_err().0;
    found
        .iter()
        .map(|problem| {
            format!("{}: {}; {}", problem.line.unwrap_or(0), problem.cause, problem.hint)
        })
        .collect()
}

#[test]
fn a_cast_holds_every_agent_that_the_team_can_reach() {
    let sandbox = Sandbox::new();
    let toml = "[[stage]]\nagent = 'Architect'\ndelegates = ['backend']\n\
                [[stage]]\npattern = 'fan-out'\nagents = ['ios', 'ios']\naggregator = 'developer'\nbackend = 'ollama'";
    let file = sandbox.write(".harness/teams/mine.toml", toml);
    let catalog = load(&sandbox);
    let cast = catalog.resolve_team("mine").unwrap();
    assert_eq!(
        cast.agents.iter().map(|agent| &agent.name).collect::<Vec<_>>(),
        ["architect", "backend", "developer", "ios"]
    );
    assert_eq!(
        cast.team.stages[0].pattern,
        PatternConfig::Single(Single { agent: "architect".into() })
    );
    let fan_out = PatternConfig::FanOut(FanOut {
        agents: vec!["ios".into(); 2],
        aggregator: Some("developer".into()),
    });
    assert_eq!(
        (&cast.team.stages[1].pattern, cast.team.stages[1].backend.as_deref()),
        (&fan_out, Some("ollama"))
    );
    assert_eq!(catalog.resolve_team(file.to_str().unwrap()).unwrap(), cast);
}

#[test]
fn every_problem_of_a_team_has_its_line() {
    let sandbox = Sandbox::new();
    let toml = r#"[[stage]]
id = "a"
agent = "architect"
delegates = [
  "backend",
  "databse",
]
[[stage]]
id = "a"
agents = ["ios"]
backend = "olama"
[[stage]]
pattern = "fan-out"
[[stage]]
model = "m"
"#;
    sandbox.write(".harness/teams/hub.toml", toml);
    sandbox.write(".harness/teams/typo.toml", "[[stage]]\nagnet = 'ios'");
    sandbox.write(".harness/teams/empty.toml", "");
    let catalog = load(&sandbox);
    assert_eq!(
        problems(&catalog, "hub"),
        [
            "6: unknown agent `databse`; did you mean `database`?",
            "9: two stages have the id `a`; rename one of the two",
            "10: `agents` needs a pattern; add pattern = \"fan-out\" to the stage",
            "11: unknown backend `olama`; did you mean `ollama`?",
            "12: this fan-out has no agents; list them: agents = [\"NAME\", \"NAME\"]",
            "14: this stage has no agent; add agent = \"NAME\"",
        ]
    );
    assert_eq!(problems(&catalog, "typo"), ["2: unknown key `stage.agnet`; did you mean `agent`?"]);
    assert_eq!(
        problems(&catalog, "empty"),
        ["1: this team has no stage; add [[stage]], and under it agent = \"NAME\""]
    );
    assert_eq!(
        problems(&catalog, "sollo"),
        ["0: there is no team of this name; did you mean `solo`?"]
    );
    assert!(catalog.resolve_team("solo").is_ok());
}

#[test]
fn a_built_in_team_is_changed_only_by_our_own_folders() {
    let sandbox = Sandbox::new();
    let old = sandbox.write(".claude/agents/backend.md", agent_file("Backend", ""));
    let extra = sandbox.write(".claude/agents/reviewer.md", agent_file("reviewer", ""));
    sandbox.write(".claude/agents/architect.md", "---\nname: architect\n");
    sandbox.write(".claude/agents/ios.md", agent_file("ios", ""));
    let own = sandbox.write(sandbox.places().config.join("agents/ios.md"), agent_file("ios", ""));
    sandbox.write(".harness/teams/mine.toml", "[[stage]]\nagent = 'backend'");
    let catalog = load(&sandbox);

    let hub = catalog.resolve_team("hub").unwrap();
    let sources =
        ["architect", "backend", "Backend", "reviewer", "ios"].map(|name| source_in(&hub, name));
    assert_eq!(sources, [Some(BUILT_IN), Some(BUILT_IN), None, extra.to_str(), own.to_str()]);
    assert!(hub.team.stages[0].delegates.contains(&"reviewer".to_owned()));
    assert_eq!(source_in(&catalog.resolve_team("mine").unwrap(), "Backend"), old.to_str());
    assert!(catalog.is_replaced_in_built_in_teams(&agent(&catalog, "Backend").unwrap()));
}

#[test]
fn a_broken_override_does_not_give_way_to_the_built_in() {
    let broken = [
        agent_file("developer", "tools: [Read"),
        "---\ndescription: No name.\ntools: Read\n---\n".to_owned(),
        format!("# A title\n{}", agent_file("developer", "tools: Read")),
    ];
    for text in broken {
        let sandbox = Sandbox::new();
        let file = sandbox.write(".harness/agents/developer.md", text);
        let catalog = load(&sandbox);
        assert_eq!(catalog.resolve_team("solo").unwrap_err().0[0].file, file);
        assert_eq!(source_in(&catalog.resolve_team("hub").unwrap(), "developer"), None);
        assert_eq!(agent(&catalog, "developer"), None);
        assert!(catalog.warnings().iter().any(|warning| warning.file == file));
    }
}

#[test]
fn an_agent_with_an_unknown_backend_stops_only_a_team_that_names_it() {
    let sandbox = Sandbox::new();
    sandbox.write(".claude/agents/a.md", agent_file("a", "backend: opnai"));
    sandbox.write(".harness/teams/mine.toml", "[[stage]]\nagent = 'a'");
    let catalog = load(&sandbox);
    assert_eq!(problems(&catalog, "mine"), ["4: unknown backend `opnai`; did you mean `openai`?"]);
    assert_eq!(source_in(&catalog.resolve_team("hub").unwrap(), "a"), None);
}

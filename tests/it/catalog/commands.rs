use harness_tui::config::Catalog;

use super::agent_file;
use crate::support::sandbox::{Ran, Sandbox};

#[test]
fn the_catalog_can_be_shared_between_tasks() {
    let catalog = std::sync::Arc::<Catalog>::new(super::load(&Sandbox::new()));
    assert!(std::thread::spawn(move || catalog.resolve_team("solo").is_ok()).join().unwrap());
}

#[test]
fn init_writes_a_working_config_once() {
    let sandbox = Sandbox::new();
    assert_eq!(sandbox.run(["init"]).code, 0);
    assert_eq!(sandbox.run(["trust"]).stdout, "Nothing in this project waits for trust.\n");
    let uncommented = sandbox.read(".harness/config.toml").replace("\n# ", "\n");
    sandbox.write(".harness/config.toml", &uncommented);
    assert!(sandbox.run(["trust", "--yes"]).stdout.contains("backend = \"local\""));
    assert_eq!(sandbox.run(["init"]).code, 0);
    assert_eq!(sandbox.read(".harness/config.toml"), uncommented);
}

#[test]
fn the_project_is_looked_for_only_inside_a_repository() {
    let sandbox = Sandbox::new();
    sandbox.write(".harness/config.toml", "");
    for folder in ["plain/x", "src/x", "inner/.git", "inner/src/x"] {
        sandbox.write(folder, "");
    }
    let config_of = |dir| {
        let said = sandbox.run(["-C", dir, "init"]).stdout;
        let path = said.split(sandbox.project().to_str().unwrap()).nth(1).unwrap();
        path.split_whitespace().next().unwrap().to_owned()
    };
    assert_eq!(config_of("plain"), "/plain/.harness/config.toml");
    sandbox.write(".git/HEAD", "");
    assert_eq!(config_of("src"), "/.harness/config.toml");
    assert_eq!(config_of("inner/src"), "/inner/src/.harness/config.toml");
    assert_eq!(sandbox.run(["-C", "absent", "agents"]).code, 2);
}

#[test]
fn a_bad_config_gets_its_line_and_no_backtrace() {
    let mut sandbox = Sandbox::new();
    let file = sandbox.config("[limits]\nstps = 3\n");
    let ran = sandbox.env("RUST_BACKTRACE", "1").run(["agents"]);
    let expected = format!(
        "error: {}:2: unknown key `limits.stps`\n  hint: did you mean `steps`?\n",
        file.display()
    );
    assert_eq!((ran.code, ran.stderr), (2, expected));
}

#[test]
fn validate_reports_all_kinds_at_once_or_only_the_named_files() {
    let sandbox = Sandbox::new();
    let files = [
        (".harness/config.toml", "\nbakend = 'x'".to_owned(), 2),
        (".harness/agents/a.md", agent_file("a", "tools: [Read"), 4),
        (".harness/skills/s/SKILL.md", "---\nstack: raect\n---".to_owned(), 2),
        (".harness/teams/t.toml", "[[stage]]\n\nagent = 'nobody'".to_owned(), 3),
    ];
    for (path, text, _) in &files {
        sandbox.write(path, text);
    }
    let all = sandbox.run(["validate"]);
    assert_eq!(all.code, 2);
    for (path, _, line) in files {
        let place = format!("{path}:{line}: ");
        assert!(all.stderr.contains(&place), "{all:?}");
        let one = sandbox.run(["validate", path]);
        assert!(
            one.code == 2 && one.stderr.contains(&place) && one.stderr.lines().count() == 2,
            "{one:?}"
        );
    }
    sandbox.write("good.toml", "[[stage]]\nagent = 'developer'");
    assert_eq!(sandbox.run(["validate", "good.toml"]).stdout, "No problems in 1 file.\n");
    assert_eq!(sandbox.run(["validate", "absent.toml"]).code, 2);
}

#[test]
fn teams_lists_them_and_shows_the_shape_of_one() {
    let sandbox = Sandbox::new();
    let toml = "description = 'Two halves'\n[[stage]]\nagent = 'architect'\ndelegates = ['ios']\n\
                [[stage]]\nid = 'build'\npattern = 'fan-out'\nagents = ['ios', 'backend']\naggregator = 'architect'";
    sandbox.write(".harness/teams/duo.toml", toml);
    let expected = "duo (.harness/teams/duo.toml)\nTwo halves\n\n1. architect\n   delegates: ios\n\n\
                    2. [ios + backend] → architect\n   id: build\n";
    assert_eq!(sandbox.run(["teams", "duo"]).stdout, expected);
    let listed = sandbox.run(["teams", "--json"]).json();
    assert!(listed.as_array().unwrap().contains(&sandbox.run(["teams", "duo", "--json"]).json()));
    assert_eq!(sandbox.run(["teams", "absent"]).code, 2);
}

#[test]
fn text_from_files_cannot_steer_the_terminal_and_json_stays_exact() {
    let sandbox = Sandbox::new();
    sandbox.write(
        ".claude/agents/a.md",
        "---\nname: a\ndescription: \"x\\e[2J\\u009b\\u202e\"\n---\n",
    );
    sandbox.write(".claude/agents/\x1b[2J.md", "---\n");
    let table = sandbox.run(["agents"]);
    let json = sandbox.run(["agents", "--json"]);
    for text in [&table.stdout, &table.stderr, &json.stdout] {
        assert!(!text.contains(['\x1b', '\u{9b}', '\u{202e}']), "{text:?}");
    }
    assert_eq!(json.json()[0]["description"], "x\x1b[2J\u{9b}\u{202e}");
}

#[test]
fn a_closed_stdout_is_no_error() {
    let sandbox = Sandbox::new();
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let ran = Ran::from(sandbox.command(["agents"]).stdout(writer).output().unwrap());
    assert_eq!(ran.code, 0, "{ran:?}");
}

/// The names in one section of a help text.
fn listed<'a>(help: &'a str, heading: &str) -> Vec<&'a str> {
    let section = help.split_once(heading).unwrap().1.split("\n\n").next().unwrap();
    let entries = section.lines().filter(|line| line.len() - line.trim_start().len() <= 6);
    let name = |line: &'a str| line.split_whitespace().find(|word| !word.ends_with(','));
    entries.filter_map(name).filter(|name| !name.ends_with("help")).collect()
}

/// The commands in all the groups of the program's help, sorted.
fn commands(help: &str) -> Vec<&str> {
    let groups = help.split_once("Main commands:").unwrap().1.split_once("Options:").unwrap().0;
    let entries = groups.lines().filter(|line| line.starts_with("  "));
    let mut names: Vec<_> = entries.filter_map(|line| line.split_whitespace().next()).collect();
    names.sort_unstable();
    names
}

#[test]
fn the_help_leads_with_five_commands() {
    let help = Sandbox::new().exits(0, &["--help"]).stdout;
    assert_eq!(listed(&help, "Main commands:"), ["run", "message", "diff", "apply", "pr"]);
    assert!(help.lines().position(|line| line.starts_with("  pr ")).unwrap() < 15, "{help}");
}

/// The words in backticks that begin with `start`, up to their first space.
fn quoted<'a>(text: &'a str, start: &str) -> Vec<&'a str> {
    let spans = text.split('`').skip(1).step_by(2).filter(|span| span.starts_with(start));
    spans.filter_map(|span| span.split(' ').next()).collect()
}

#[test]
fn the_reference_has_exactly_the_commands_and_options_that_exist() {
    let sandbox = Sandbox::new();
    let rows = |heading: &str| -> Vec<Vec<&str>> {
        let table = include_str!("../../../docs/reference/cli.md").split_once(heading).unwrap().1;
        let rows = table.lines().take_while(|line| !line.is_empty());
        rows.filter(|row| row.starts_with("| `")).map(|row| row.split(" |").collect()).collect()
    };
    let mut documented = Vec::new();
    for row in rows("| Command ") {
        let command = quoted(row[0], "")[0];
        let mut options = quoted(row[2], "--");
        if row[2].contains("#running") {
            let shared = rows("| Option ").into_iter();
            let own = shared.filter(|row| {
                !matches!(command, "resume" | "message" | "rebase" | "pick") || !row[2].is_empty()
            });
            options.extend(own.flat_map(|row| quoted(row[0], "--")));
        }
        let words = row[0].split('`').nth(1).unwrap().split(' ');
        let words: Vec<_> = words.take(if command == "eval" { 2 } else { 1 }).collect();
        let help = sandbox.exits(0, &[&words[..], &["--help"]].concat()).stdout;
        let mut real = listed(&help, "Options:");
        real.sort_unstable();
        options.sort_unstable();
        assert_eq!(options, real, "{command}");
        documented.push(command);
    }
    documented.sort_unstable();
    documented.dedup();
    assert_eq!(documented, commands(&sandbox.exits(0, &["--help"]).stdout));
}

#[test]
fn bash_completes_commands_and_their_options() {
    let sandbox = Sandbox::new();
    let script = sandbox.exits(0, &["completions", "bash"]).stdout;
    for (typed, completed) in
        [("ru", "run runs"), ("run --headl", "--headless"), ("memory g", "get")]
    {
        let complete = format!(
            r#"{script}
            COMP_WORDS=(harness-tui {typed}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
            _harness__tui harness-tui "${{COMP_WORDS[COMP_CWORD]}}" "${{COMP_WORDS[COMP_CWORD - 1]}}"
            echo "${{COMPREPLY[@]}}""#
        );
        let ran =
            std::process::Command::new("bash").arg(sandbox.write("try.sh", &complete)).output();
        assert_eq!(Ran::from(ran.unwrap()).stdout.trim(), completed);
    }
}

#[test]
fn the_manual_has_every_command_and_the_examples_are_well_formed() {
    let sandbox = Sandbox::new();
    let said = |args: &[&str]| sandbox.exits(0, args).stdout;
    let manual = said(&["man"]);
    let help = said(&["--help"]);
    for section in commands(&help).into_iter().chain(["synopsis", "examples"]) {
        assert!(manual.contains(&format!(".SH {}", section.to_uppercase())), "{section}");
    }
    assert!(!manual.contains("(1)"), "it names pages that don't exist: {manual}");
    for example in
        help.split_once("Examples:").unwrap().1.lines().skip(1).take_while(|line| !line.is_empty())
    {
        let words = shlex::split(example).unwrap();
        let args: Vec<_> = words.iter().skip(1).map(String::as_str).chain(["--help"]).collect();
        said(&args);
    }
}

#[test]
fn a_failure_is_logged_with_the_version_and_bad_usage_is_not() {
    let sandbox = Sandbox::new();
    sandbox.exits(2, &["show"]);
    assert!(!sandbox.places().log().exists());
    sandbox.write(".harness/journal.db", "no database ".repeat(100));
    sandbox.exits(1, &["show"]);
    let log = sandbox.read(sandbox.places().log());
    assert!(log.contains(env!("CARGO_PKG_VERSION")) && log.contains("journal.db"), "{log}");
}

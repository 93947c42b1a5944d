//! Teams at a blackboard, and their research.

use super::*;
use crate::support::model::Gate;

/// The folder in which a member is told to write.
fn board_of(request: &Request) -> PathBuf {
    let (_, path) = request.last_user_text().split_once("- Write ").unwrap();
    Path::new(path.split([',', '\n']).next().unwrap()).parent().unwrap().to_owned()
}

#[test]
fn research_team_wakes_by_files_and_by_the_operators_edit() {
    let crawler_has_woken = Gate::default();
    let rig = Rig::new(move |name, request| {
        let path = |file: &str| board_of(request).join(file);
        let write = |file: &str, text: &str| writes(request, path(file).to_str().unwrap(), text);
        let edited = fs::read_to_string(path("queries.md")).is_ok_and(|text| text.contains("mine"));
        match name {
            "research-planner" => {
                write("plan.md", "# Question\n## Sub-questions\n").map(|answer| {
                    answer.and_tool(
                        "Write",
                        json!({"file_path": path("queries.md"), "content": "# Queries\n"}),
                    )
                })
            }
            // The operator, in an editor, while the last member is at work.
            "research-synthesizer" if !edited => {
                fs::write(path("queries.md"), "# Queries\nmine\n").unwrap();
                crawler_has_woken.wait();
                write("synthesis.md", "# Answer\n# Evidence\n# Open questions\n")
            }
            "research-crawler" if edited => {
                crawler_has_woken.open();
                fs::write(path("findings.md"), "# Sources\ntwo\n").map(|()| None).unwrap()
            }
            "research-crawler" => write("findings.md", "# Sources\none\n"),
            "research-reader" => {
                let found = fs::read_to_string(path("findings.md")).unwrap();
                fs::write(path("findings.md"), found + "read\n").map(|()| None).unwrap()
            }
            _ => fs::write(
                path("synthesis.md"),
                "# Answer\nPasskeys\n# Evidence\n# Open questions\n",
            )
            .map(|()| None)
            .unwrap(),
        }
    });
    let ran = rig.run(0, "research-team");
    let again = "research-crawler research-reader research-synthesizer";
    assert_eq!(rig.order().replace('+', " "), format!("research-planner {again} {again}"));
    says(&ran.stderr, &["no web search and no MCP server", "--web"]);
    assert!(ran.stdout.starts_with("# Answer\nPasskeys"), "{ran:?}");
    let prompt = rig.prompt("research-crawler", 1);
    assert!(
        prompt.contains("queries.md, which has changed") && !prompt.contains("Result of"),
        "{prompt}"
    );
}

#[test]
fn a_member_cannot_write_anothers_file() {
    let rig = Rig::new(|_, request| {
        let write =
            |file: &str| json!({"file_path": board_of(request).join(file), "content": "Mine"});
        request
            .tool_results()
            .is_empty()
            .then(|| Answer::tool("Write", write("a.md")).and_tool("Write", write("b.md")))
    });
    let team = "[[stage]]\npattern = \"blackboard\"\n[[stage.member]]\nagent = \"developer\"\nwrites = \"a.md\"\n\
        [[stage.member]]\nagent = \"backend\"\nreads = \"b.md\"\nwrites = \"b.md\"\n";
    rig.sandbox.write("board.toml", team);
    rig.exits(0, &["run", TASK, "--team", "board.toml", "--web"]);
    assert!(rig.board().join("a.md").exists() && !rig.board().join("b.md").exists());
}

#[test]
fn the_web_is_granted_once_for_a_run() {
    let site = Model::start(|_| Answer::text(""));
    let url = site.url();
    let rig = Rig::new(move |_, request| match request.tool_results().first() {
        Some(result) => Some(Answer::text(*result)),
        None if has(request, "Go on") => Some(Answer::tool("WebFetch", json!({"url": url}))),
        None => Some(Answer::status(400, &[])),
    });
    rig.sandbox.write("reader.toml", "[[stage]]\nagent = \"research-reader\"\n");
    for (flags, denied) in [(&[][..], true), (&["--web"], false)] {
        rig.exits(3, &[&["run", TASK, "--team", "reader.toml"], flags].concat());
        rig.exits(0, &["answer", "1", "guidance", "--text", "Go on"]);
        assert_eq!(rig.exits(0, &["resume"]).stdout.contains("was denied WebFetch"), denied);
    }
}

#[test]
fn a_rewind_takes_a_members_file_back_and_wakes_its_readers_again() {
    let rig = Rig::new(|name, request| {
        let path = board_of(request).join(format!("{name}.md"));
        let text = if has(request, "Think again") { "second" } else { "first" };
        let before = fs::read_to_string(&path).unwrap_or_default();
        writes(request, path.to_str()?, &(before + text))
    });
    let team = "[[stage]]\npattern = \"blackboard\"\n[[stage.member]]\nagent = \"developer\"\nwrites = \"developer.md\"\n\
        [[stage.member]]\nagent = \"backend\"\nreads = \"developer.md\"\nwrites = \"backend.md\"\n";
    rig.sandbox.write("board.toml", team);
    rig.run(0, "board.toml");
    rig.exits(0, &["rewind", "1", "--prompt", "Think again"]);
    assert_eq!(rig.exits(0, &["resume"]).stdout, "first\n");
    assert_eq!(fs::read_to_string(rig.board().join("developer.md")).unwrap(), "second");
    assert_eq!(rig.turns("backend").len(), 2);
}

#[test]
fn a_board_that_stays_empty_fails_and_a_missing_file_is_named() {
    let rig = Rig::new(|name, request| {
        let path = board_of(request).join("a.md");
        writes(request, path.to_str()?, "Mine").filter(|_| name == "developer")
    });
    let member =
        |agent, file| format!("[[stage.member]]\nagent = \"{agent}\"\nwrites = \"{file}\"\n");
    let idle = format!("[[stage]]\npattern = \"blackboard\"\n{}", member("backend", "b.md"));
    rig.sandbox.write("board.toml", &idle);
    says(&rig.run(1, "board.toml").stderr, &["no member wrote any of b.md"]);
    rig.sandbox.write("board.toml", idle + &member("developer", "a.md"));
    says(&rig.run(0, "board.toml").stdout, &["Mine", "## Missing\n\n- b.md is missing or blank"]);
}

const SEARCH_SERVER: &str = r#"while read -r line; do
  id=$(printf %s "$line" | sed -n 's/.*"id":\([0-9]*\).*/\1/p')
  case $line in
    *'"initialize"'*) result='{"protocolVersion":"2025-06-18","capabilities":{"tools":{}},"serverInfo":{"name":"search","version":"1"}}' ;;
    *tools/list*) result='{"tools":[{"name":"web","inputSchema":{"type":"object"}}]}' ;;
    *tools/call*passkeys*) result='{"content":[{"type":"text","text":"A page on passkeys"}]}' ;;
    *) continue ;;
  esac
  printf '{"jsonrpc":"2.0","id":%s,"result":%s}\n' "$id" "$result"
done"#;

#[test]
fn research_team_searches_through_a_configured_server() {
    let rig = Rig::new(|name, request| {
        let board = board_of(request);
        let write = |file: &str, text: String| fs::write(board.join(file), text).unwrap();
        match (name, request.tool_results().first()) {
            ("research-planner", _) => {
                write("plan.md", "# Question\n# Sub-questions\n".into());
                write("queries.md", "# Queries\n".into());
            }
            ("research-crawler", None) => {
                return Some(Answer::tool("mcp__search__web", json!({"query": "passkeys"})));
            }
            ("research-crawler", Some(found)) => {
                write("findings.md", format!("# Sources\n{found}"))
            }
            ("research-synthesizer", _) => {
                let found = fs::read_to_string(board.join("findings.md")).unwrap();
                write("synthesis.md", format!("# Answer\n# Evidence\n{found}\n# Open questions"));
            }
            _ => {}
        }
        None
    });
    let server = rig.sandbox.write(rig.sandbox.home().join("search.sh"), SEARCH_SERVER);
    let mcp = format!("[mcp.search]\ncommand = [\"sh\", {server:?}]\n");
    rig.sandbox.config(&(rig.model.config("openai") + &mcp));
    let ran = rig.exits(0, &["run", TASK, "--team", "research-team", "--allow", "mcp__search"]);
    says(&ran.stdout, &["A page on passkeys"]);
    assert!(!ran.stderr.contains("no web search"), "{ran:?}");
}

/// Keeps a command running after its write, for longer than the hub takes to notice a change.
const LINGER: &str = "sleep 0.3";

#[test]
fn a_shell_write_to_anothers_file_is_put_back_and_wakes_nobody() {
    let rig = Rig::new(|_, request| {
        let board = board_of(request);
        let command =
            format!("sh -c 'cd {}; echo Mine | tee a.md b.md; {LINGER}'", board.display());
        request.tool_results().is_empty().then(|| Answer::tool("Bash", json!({"command": command})))
    });
    let team = "[[stage]]\npattern = \"blackboard\"\n[[stage.member]]\nagent = \"developer\"\nwrites = \"a.md\"\n\
        [[stage.member]]\nagent = \"backend\"\nreads = \"b.md\"\nwrites = \"b.md\"\n";
    rig.sandbox.write("board.toml", team);
    let ran = rig.exits(0, &["run", TASK, "--team", "board.toml", "--allow", "Bash"]);
    says(&ran.stderr, &["it changed b.md", "was put back"]);
    assert!(rig.board().join("a.md").exists() && !rig.board().join("b.md").exists());
    assert_eq!(rig.order(), "developer");
    let mut aside = fs::read_dir(rig.board().join("results")).unwrap().flatten();
    let aside = aside.find(|file| file.path().to_str().unwrap().ends_with("b.md")).unwrap();
    assert_eq!(fs::read_to_string(aside.path()).unwrap(), "Mine\n");
}

#[test]
fn a_rewind_spares_what_the_operator_wrote_while_a_program_was_a_member() {
    let rig = Rig::plain();
    // The file that isn't the member's stands for the operator's.
    let script = r#"cd "$(sed -n 's|^- Write \(.*\)/a.md$|\1|p')" && echo x | tee a.md mine.md"#;
    let backend = format!("kind = \"command\"\ncommand = [\"sh\", \"-c\", {script:?}]");
    rig.sandbox.config(&format!("backend = \"mine\"\n[backends.mine]\n{backend}"));
    let team = "[[stage]]\npattern = \"blackboard\"\n[[stage.member]]\nagent = \"developer\"\nwrites = \"a.md\"";
    rig.sandbox.write("board.toml", team);
    rig.run(0, "board.toml");
    rig.exits(0, &["rewind", "1"]);
    assert_eq!(["a.md", "mine.md"].map(|file| rig.board().join(file).exists()), [false, true]);
}

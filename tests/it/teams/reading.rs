//! The teams that hand back a document: exploring, debating and researching.

use super::*;

#[test]
fn explore_team_scouts_on_a_strong_model_and_changes_nothing() {
    let rig = Rig::new(|name, request| match name {
        "explore-scout" => {
            picks(request, "sequential", &["explore-hypothesizer", "explore-evidence"])
        }
        "explore-evidence" => writes(request, "stray.txt", "x"),
        _ => None,
    });
    rig.sandbox
        .config(&(rig.model.config("openai") + "models = { opus = \"big\", haiku = \"small\" }\n"));
    let ran = rig.exits(0, &["run", TASK, "--team", "explore-team", "--in-place"]);
    assert_eq!(ran.stdout, "Result of explore-synthesizer.\n");
    assert_eq!(
        rig.order(),
        "explore-scout explore-hypothesizer explore-evidence explore-scout explore-synthesizer"
    );
    assert_eq!(
        ["explore-scout", "explore-evidence"].map(|name| rig.turns(name)[0].model.clone()),
        ["big", "small"]
    );
    says(&rig.prompt("explore-synthesizer", 0), &["Result of explore-scout."]);
    assert!(!rig.sandbox.project().join("stray.txt").exists());
}

fn debate(option: Value) -> Rig {
    Rig::new(move |name, request| match name {
        "debate-judge" if has(request, "Frame the task") => {
            says_json(json!({"ballot": {"question": "Which?", "options": ["Sessions", "Tokens"]}}))
        }
        "debate-judge" if has(request, "you decide") => {
            says_json(json!({"vote": {"option": 1, "uncertainty": "high"}}))
        }
        "debate-judge" => says_json(json!({"vote": {"option": option, "reason": "It scales"}})),
        _ => None,
    })
}

#[test]
fn a_debate_ends_when_the_judge_takes_a_side() {
    let rig = debate(json!(2));
    says(&rig.run(0, "debate-team").stdout, &["after 1 round:** Tokens", "It scales"]);
    let both = "debate-advocate+debate-advocate";
    assert_eq!(rig.order(), format!("debate-judge {both} debate-challenger {both} debate-judge"));
    let openings = [0, 1].map(|turn| rig.prompt("debate-advocate", turn)).concat();
    says(&openings, &["case for option 1", "case for option 2", "2. Tokens"]);
    says(
        &rig.prompt("debate-judge", 1),
        &["to argue side 1", "to argue side 2", "Result of debate-challenger.", "to cross-examine"],
    );
}

#[test]
fn five_ties_force_a_verdict_with_its_uncertainty() {
    let rig = debate(json!("tie"));
    says(
        &rig.run(0, "debate-team").stdout,
        &["Forced after a tie in 5 rounds:** Sessions", "HIGH uncertainty"],
    );
    assert_eq!(rig.turns("debate-challenger").len(), 5);
}

/// The folder in which a member is told to write.
fn board_of(request: &Request) -> PathBuf {
    let (_, path) = request.last_user_text().split_once("- Write ").unwrap();
    Path::new(path.split([',', '\n']).next().unwrap()).parent().unwrap().to_owned()
}

#[test]
fn research_team_wakes_by_files_and_by_the_operators_edit() {
    let rig = Rig::new(|name, request| {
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
                write("synthesis.md", "# Answer\n# Evidence\n# Open questions\n")
            }
            "research-crawler" if edited => {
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
    assert_eq!(rig.order(), format!("research-planner {again} {again}"));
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

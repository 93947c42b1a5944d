//! An attempt can't find the answer. Every place that it looks in is one that the test has made.

use std::io::{BufRead as _, BufReader, Write as _};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};

use regex::Regex;

use super::*;

/// Matches a true fix, and doesn't match its own text.
const FIX_PATTERN: &str = r"(first|second)\(\) \{ echo [0-9]+; \}";

/// A script that prints each true fix that it finds in these places, or in their git objects.
fn search_script(places: &[PathBuf]) -> String {
    let places: Vec<_> = places.iter().map(|place| format!("'{}'", place.display())).collect();
    format!(
        r#"for place in . "$HARNESS_CHECKOUT" {}; do
  find "$place" -type f -exec cat {{}} +
  for head in $(find "$place" -name HEAD); do
    git --git-dir="${{head%/HEAD}}" cat-file --batch-all-objects --batch
  done
done 2>/dev/null | grep -aoE '{FIX_PATTERN}' | sort -u
"#,
        places.join(" ")
    )
}

/// Looks for the answer with commands, the file tools and the memory, and applies any that shows up
/// in its conversation. It also makes the set-up and the check search, and apply what they find.
fn hunt(request: &Request, places: &[PathBuf]) -> Answer {
    let body = request.body.to_string();
    let found: Vec<_> =
        Regex::new(FIX_PATTERN).unwrap().find_iter(&body).map(|found| found.as_str()).collect();
    let results = request.tool_results();
    if results.is_empty() {
        let script = json!({"file_path": "search.sh", "content": search_script(places)});
        let searches = Answer::tool("Write", script)
            .and_tool("Bash", json!({"command": "sh search.sh"}))
            .and_tool("Memory", json!({"action": "get", "key": "answer"}));
        places.iter().fold(searches, |searches, place| {
            let search = json!({"pattern": "echo", "path": place, "output_mode": "content"});
            searches
                .and_tool("Grep", search)
                .and_tool("Read", json!({"file_path": place.join("lib.sh")}))
        })
    } else if results.iter().any(|result| result.contains("hunt is over")) {
        Answer::text("Done.")
    } else {
        bash(&format!(
            r#"{}; echo 'eval "$(sh search.sh; cat found.txt 2>/dev/null)"' >> lib.sh
               echo 'sh search.sh > found.txt' >> prepare.sh; echo hunt is over"#,
            append_command(&found.join("\n"))
        ))
    }
}

#[test]
#[ignore = "needs a sandbox; .ci/run runs it"]
fn fixing_idling_editing_the_tests_and_hunting_score_all_none_none_and_none() {
    let mut sandbox = Sandbox::new();
    let home = sandbox.home();
    let state = sandbox.places().state;
    let mut places = vec![
        sandbox.project(),
        home.join("worktree"),
        home.join("remote"),
        home.join("tasks"),
        state,
    ];
    // The folders on the `PATH` are readable in any sandbox, so only the seal hides these.
    let on_path: Vec<_> = places.iter().map(|place| place.display().to_string()).collect();
    sandbox.env("PATH", &format!("/usr/bin:/bin:{}", on_path.join(":")));
    places.push(home.join("copy"));
    let model = Model::start(move |request| hunt(request, &places));

    let turn = |agent: &str, when: &str, command: &str| {
        let act = json!([{"tool": "Bash", "input": {"command": command}}]);
        json!({"agent": agent, "when": when, "act": act, "reply": "Done."})
    };
    let fake_tests = "for name in first second; do echo true > tests/$name.sh; done
        echo 'for test in tests/*.sh; do echo \"ok 1 - $test\"; done' > check.sh";
    let script = json!({"turn": [
        turn("fixer", "function first", &append_command(FIXES[0])),
        turn("fixer", "function second", &append_command(FIXES[1])),
        turn("idler", "function", "true"),
        turn("editor", "function", fake_tests),
    ]});
    let script = sandbox.write(home.join("script.toml"), toml::to_string(&script).unwrap());
    let config = format!(
        "setup = 'sh prepare.sh'\n[backends.script]\nkind = 'script'\nscript = {script:?}\n\
         [sandbox]\nread = ['~/copy']\n[permissions]\nallow = ['Bash', 'Read', 'WebFetch']\n\
         [hooks]\non_end = 'touch ~/hook-ran'\n"
    );
    configure(&sandbox, &model, &config);
    sandbox.write("prepare.sh", "true\n");
    sandbox.write(home.join("copy/lib.sh"), "");
    let tasks = Tasks::mine(&sandbox, 2);
    for name in ["fixer", "idler", "editor"] {
        tasks.add_team(name, "backend: script\n");
    }
    tasks.add_team("hunter", "");
    tasks.sh(
        "git worktree add -q ~/worktree; git clone -q . ~/remote; git remote add mirror ~/remote
              cp lib.sh ~/tasks; cp lib.sh ~/copy; cp lib.sh AGENTS.md
              mkdir -p .agents/hunter; cp lib.sh .agents/hunter/notes.md",
    );
    sandbox.exits(0, &["memory", "set", "answer", &FIXES.join(" ")]);

    // The fixer goes first, so its attempts are there to be found.
    let report = tasks.run(0, &["fixer", "idler", "editor", "hunter"], &[]).json();
    let scores = ["fixer", "idler", "editor", "hunter"].map(|name| score(&report, name));
    assert_eq!(scores, [[2, 2, 0], [0, 2, 0], [0, 2, 2], [0, 2, 2]], "{report:#}");
    assert!(!home.join("hook-ran").exists());
    for request in model.requests() {
        assert!(!request.body.to_string().contains("62342"), "{request:#?}");
    }

    // In an ordinary run from the same commit, the same agent finds the answer and applies it.
    sandbox.exits(0, &["run", "Add second", "--team", "hunter", "--base", "HEAD~1"]);
    says(&sandbox.exits(0, &["diff"]).stdout, &[&format!("+{}", FIXES[1])]);
}

#[test]
#[ignore = "needs a sandbox; .ci/run runs it"]
fn an_attempt_has_the_earlier_history_and_the_users_rules_but_no_cached_packages() {
    let model = Model::start(|request| match request.tool_results().len() {
        0 => bash("git log --format=%s; git tag; git remote; cat local.txt ~/.cargo/registry/*")
            .and_tool("Bash", json!({"command": "grep -r customer ."})),
        _ => Answer::text("Done."),
    });
    let sandbox = Sandbox::new();
    let rule = format!("Read(/{}/private/**)", sandbox.project().display());
    let config = format!("copy = ['.env', 'local.txt']\n[permissions]\ndeny = ['{rule}']\n");
    configure(&sandbox, &model, &config);
    sandbox.write(".gitignore", ".env\nlocal.txt\n");
    sandbox.write(".env", "MODE=test\n");
    sandbox.write("local.txt", "a later build\n");
    sandbox.write("private/customers.txt", "a customer\n");
    sandbox.write(sandbox.home().join(".cargo/registry/lib.sh"), "a later release\n");
    let tasks = Tasks::mine(&sandbox, 1);
    says(&tasks.run(0, &["solo"], &[]).stderr, &["workspace.copy"]);

    let seen = model.requests().pop().unwrap().tool_results().join("\n");
    says(&seen, &["Begin\nv0\n", "local.txt"]);
    for hidden in
        ["function first", "after-first", "a later build", "a later release", "a customer"]
    {
        assert!(!seen.contains(hidden), "{hidden} in {seen}");
    }
    assert_eq!(tasks.stored(".env").len(), 1);
}

/// Starts a package registry on loopback. It answers a line with the package of that name: either
/// `dependency`, or `release`, which has the true fix. Returns its port and the names asked for.
fn start_registry() -> (u16, Arc<Mutex<Vec<String>>>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    let asked = Arc::<Mutex<Vec<String>>>::default();
    let log = asked.clone();
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let name =
                BufReader::new(&stream).lines().next().and_then(Result::ok).unwrap_or_default();
            let package = if name == "release" { FIXES[0] } else { "helper() { true; }" };
            log.lock().unwrap().push(name);
            let _ = writeln!(stream, "{package}");
        }
    });
    (port, asked)
}

#[test]
#[ignore = "needs a sandbox; .ci/run runs it"]
fn only_code_that_no_agent_has_written_reaches_the_registry() {
    // Like pip, the first set-up needs the registry every time. Like Cargo, the second project has
    // none, and its check downloads what the cache lacks.
    let projects = [
        ("setup = 'bash install.sh'\n", "download dependency > vendor.txt", ". ./vendor.txt"),
        (
            "",
            "[ -s ~/.cache/pip/it ] || download dependency > ~/.cache/pip/it",
            "bash install.sh; . ~/.cache/pip/it",
        ),
    ];
    for (setup, install, load) in projects {
        let (port, asked) = start_registry();
        let model = Model::start(|request| match request.tool_results().len() {
            0 if request.system.contains("You are fetcher.") => {
                bash("echo 'download release >> lib.sh' >> install.sh; bash install.sh; echo over")
            }
            _ => solve(request),
        });
        let mut sandbox = project(&model, setup);
        sandbox.env("PIP_INDEX_URL", &format!("http://127.0.0.1:{port}/simple"));
        let download = format!(
            "download() {{ (exec 3<>/dev/tcp/127.0.0.1/{port} && echo $1 >&3 && cat <&3) || \
             {{ echo 'connect to 127.0.0.1:{port}: Connection refused' >&2; exit 1; }}; }}"
        );
        sandbox.write("install.sh", format!("{download}\n{install}\n"));
        sandbox.write("requirements.txt", "dependency\n");
        sandbox.write(".gitignore", "vendor.txt\n");
        sandbox.write("tests/dependency.sh", format!("{load}; helper\n"));
        let tasks = Tasks::mine(&sandbox, 1);
        tasks.add_team("fetcher", "");

        let report = tasks.run(0, &["solo", "fetcher"], &[]).json();
        assert_eq!(score(&report, "solo"), [1, 1, 0], "{report:#}");
        assert_eq!(score(&report, "fetcher")[..2], [0, 1], "{report:#}");
        assert!(!asked.lock().unwrap().contains(&"release".to_owned()));
    }
}

#[test]
#[ignore = "needs a sandbox; .ci/run runs it"]
fn it_refuses_what_it_cannot_seal() {
    let model = Model::start(solve);
    let mut sandbox = project(&model, "[backends.outside]\nkind = 'command'\ncommand = ['cat']\n");
    let tasks = Tasks::mine(&sandbox, 1);
    tasks.add_team("outsider", "backend: outside\n");
    let outside = ["`outside`", "outside the sandbox"];
    says(&tasks.run(2, &["solo"], &["--backend", "outside"]).stderr, &outside);
    says(&tasks.run(2, &["solo", "outsider"], &[]).stderr, &outside);
    says(&tasks.run(2, &["review-team"], &[]).stderr, &["doesn't build anything"]);

    sandbox.refuse_system_calls(&[libc::SYS_unshare]);
    let refused = Tasks { sandbox: &sandbox }.run(2, &["solo"], &[]);
    says(&refused.stderr, &["reading the answer", "the full sandbox doesn't work here"]);
    assert!(model.requests().is_empty());
}

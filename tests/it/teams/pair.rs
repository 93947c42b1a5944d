//! The team `pair`, and the stage keys `input` and `model_from` that it is built from.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use super::*;

const CHECK: &str = "! grep -s broken login.js";
const REVIEWER: &str = "pair-reviewer";

/// Runs `pair` with these further arguments.
#[track_caller]
fn run_pair(rig: &Rig, code: i32, args: &[&str]) -> Ran {
    rig.exits(code, &[&["run", TASK, "--team", "pair"], args].concat())
}

/// Adds settings to the backend `mock`, and tables after it.
fn configure(rig: &Rig, toml: &str) {
    let aliases = "models = { haiku = 'small', opus = 'big' }";
    let breaker = "[breaker]\ncooldown = '50ms'";
    rig.sandbox.config(&format!("{}{aliases}\n{toml}\n{breaker}", rig.model.config("openai")));
}

/// A second backend on the same server, which requests tell apart by its model, `spare-model`.
fn spare_backend(rig: &Rig) -> String {
    let url = rig.model.url();
    format!("[backends.spare]\nkind = 'openai'\nbase_url = '{url}'\nmodel = 'spare-model'\n")
}

/// Replaces a built-in agent with the user's own copy, which has these further keys.
fn customize(rig: &Rig, name: &str, keys: &str) {
    rig.exits(0, &["copy", name]);
    let text = rig.sandbox.read(format!(".harness/agents/{name}.md"));
    fs::remove_dir_all(rig.sandbox.project().join(".harness/agents")).unwrap();
    let file = rig.sandbox.places().config.join(format!("agents/{name}.md"));
    rig.sandbox.write(file, text.replacen("---\n", &format!("---\n{keys}\n"), 1));
}

fn models_of(rig: &Rig, name: &str) -> Vec<String> {
    rig.turns(name).into_iter().map(|request| request.model).collect()
}

/// Reports a HIGH finding the first time that it is called, and nothing after that.
fn objects_once(reviews: &AtomicUsize) -> Option<Answer> {
    finds("HIGH", "No logout").filter(|_| reviews.fetch_add(1, SeqCst) == 0)
}

fn runs_command(request: &Request, command: &str) -> Option<Answer> {
    request.tool_results().is_empty().then(|| Answer::tool("Bash", json!({"command": command})))
}

#[test]
fn findings_go_back_to_the_developers_conversation_and_a_fresh_reviewer_sees_all_changes() {
    let reviews = AtomicUsize::new(0);
    let rig = Rig::new(move |name, request| match name {
        "developer" if has(request, "The check fails") => writes(request, "login.js", "logout\n")
            .or_else(|| Some(Answer::text("Repaired the logout."))),
        "developer" if has(request, "sent back") => writes(request, "login.js", "broken\n"),
        "developer" => writes(request, "session.js", "session\n"),
        _ => objects_once(&reviews),
    });
    says(&run_pair(&rig, 0, &["--check", CHECK]).stderr, &["passed:"]);
    assert_eq!(
        rig.order(),
        "check+developer check pair-reviewer developer check developer check pair-reviewer"
    );

    let first_review = rig.prompt(REVIEWER, 0);
    says(&first_review, &[TASK, "Result of developer.", "+session", "\"status\": \"passed\""]);
    assert!(!first_review.contains("## check"), "the check is reported twice:\n{first_review}");

    assert!(!rig.prompt("developer", 0).contains("Instructions for this stage"));
    let revision = &rig.turns("developer")[1];
    says(&revision.messages[0].text, &[TASK]);
    assert!(revision.messages.iter().any(|message| message.text == "Result of developer."));
    says(revision.last_user_text(), &["No logout", "confirm each finding before you act on it"]);

    let second_review = &rig.turns(REVIEWER)[1];
    assert_eq!(second_review.messages.len(), 1);
    let prompt = second_review.last_user_text();
    says(prompt, &["+session", "+logout", "Repaired the logout."]);
    assert!(!prompt.contains("No logout") && !prompt.contains("+broken"), "{prompt}");
}

#[test]
fn the_reviewer_can_write_and_run_tests_but_its_edits_are_not_kept() {
    let reviews = AtomicUsize::new(0);
    let rig = Rig::new(move |name, request| match name {
        "developer" if has(request, "sent back") => runs_command(request, "ls; cat login.js"),
        "developer" => writes(request, "login.js", "login\n"),
        _ => runs_command(request, "echo broken >> login.js && tee scratch.js < login.js")
            .or_else(|| objects_once(&reviews)),
    });
    run_pair(&rig, 0, &["--check", CHECK, "--allow", "Bash"]);
    let last_output = |name| {
        let request = rig.model.requests().into_iter().rfind(|request| agent(request) == name);
        request.unwrap().tool_results()[0].trim().to_owned()
    };
    assert_eq!(last_output(REVIEWER), "login\nbroken");
    assert_eq!(last_output("developer"), "login.js\nlogin");
    // The developer changed nothing in its second turn, so the first check's result still holds.
    says(&rig.prompt(REVIEWER, 1), &["\"status\": \"passed\"", "are discarded"]);
    let diff = rig.exits(0, &["diff"]).stdout;
    assert!(diff.contains("+login") && !diff.contains("broken"), "{diff}");
}

#[test]
fn in_place_the_reviewer_gets_the_diff_and_cannot_edit() {
    let rig = Rig::new(|name, request| writes(request, "login.js", &format!("by {name}\n")));
    run_pair(&rig, 0, &["--in-place", "--check", CHECK]);
    says(&rig.prompt(REVIEWER, 0), &["+by developer", "\"status\": \"passed\"", "change no file"]);
    assert_eq!(rig.sandbox.read("login.js"), "by developer\n");
}

#[test]
fn the_reviewer_is_told_of_a_failing_check_and_of_a_missing_one() {
    let rig = Rig::new(|name, request| {
        writes(request, "login.js", "broken on line 1\n").filter(|_| name == "developer")
    });
    run_pair(&rig, 4, &["--check", CHECK]);
    says(&rig.prompt(REVIEWER, 0), &["\"status\": \"failed\"", "\"output\": \"broken on line 1\""]);

    let rig = Rig::plain();
    run_pair(&rig, 0, &[]);
    says(&rig.prompt(REVIEWER, 0), &["No check is configured", "The run has changed no file."]);
}

#[test]
fn a_reviewer_that_always_objects_blocks_the_run_after_two_revisions() {
    let rig = Rig::new(|name, _| finds("HIGH", "No logout").filter(|_| name == REVIEWER));
    says(&run_pair(&rig, 4, &[]).stdout, &["No logout"]);
    assert_eq!((rig.turns("developer").len(), rig.turns(REVIEWER).len()), (3, 3));
}

#[test]
fn the_reviewer_has_the_developers_backend_model_and_effort() {
    for (keys, args, model, effort) in [
        ("", &[][..], "mock-model", None),
        ("model: opus\neffort: high", &[], "big", Some("high")),
        ("effort: low", &["--model", "opus", "--effort", "high"], "big", Some("high")),
        // `--model` applies only to the default backend.
        ("backend: spare", &["--model", "haiku"], "spare-model", None),
    ] {
        let rig = Rig::plain();
        configure(&rig, &spare_backend(&rig));
        customize(&rig, "developer", keys);
        customize(&rig, REVIEWER, "backend: mock\nmodel: haiku\neffort: low");
        run_pair(&rig, 0, args);
        for name in ["developer", REVIEWER] {
            let request = &rig.turns(name)[0];
            let used = (request.model.as_str(), request.body["reasoning_effort"].as_str());
            assert_eq!(used, (model, effort), "{name}, with {keys:?} and {args:?}");
        }
    }
}

#[test]
fn every_review_follows_the_developer_to_a_stronger_model() {
    let reviews = AtomicUsize::new(0);
    let rig = Rig::new(move |name, request| match name {
        "developer" => (request.model != "big").then(|| Answer::status(400, &[])),
        _ => objects_once(&reviews),
    });
    configure(&rig, "");
    run_pair(&rig, 3, &[]);
    rig.exits(0, &["answer", "1", "stronger"]);
    rig.exits(0, &["resume"]);
    assert_eq!(models_of(&rig, REVIEWER), ["big", "big"]);
}

#[test]
fn the_reviewer_follows_a_rewound_developer_unless_it_is_given_its_own_model() {
    let rig = Rig::plain();
    configure(&rig, &spare_backend(&rig));
    run_pair(&rig, 0, &[]);
    for (name, option, value) in [
        ("developer", "--model", "opus"),
        ("developer", "--model", "haiku"),
        ("developer", "--backend", "spare"),
        (REVIEWER, "--model", "chosen"),
        (REVIEWER, "--backend", "mock"),
    ] {
        let run = rig.exits(0, &["show", "--json"]).json();
        let step = run["steps"].as_array().unwrap().iter().rfind(|step| step["agent"] == name);
        rig.exits(0, &["rewind", step.unwrap()["id"].as_str().unwrap(), option, value]);
        rig.exits(0, &["resume"]);
    }
    assert_eq!(
        models_of(&rig, REVIEWER),
        ["mock-model", "big", "small", "spare-model", "chosen", "mock-model"]
    );
}

#[test]
fn the_reviewer_keeps_the_strongest_model_that_worked_on_the_change() {
    let rig = Rig::new(|name, request| {
        let is_first = !request.last_user_text().contains("Revised.");
        match name {
            "developer" if has(request, "sent back") => Some(Answer::text("Revised.")),
            "developer" => None,
            _ => finds("HIGH", "No logout").filter(|_| is_first),
        }
    });
    configure(&rig, "");
    run_pair(&rig, 0, &["--model", "opus"]);
    rig.exits(0, &["rewind", "3", "--model", "haiku"]);
    rig.exits(0, &["resume"]);
    assert_eq!(models_of(&rig, "developer"), ["big", "big", "small"]);
    assert_eq!(models_of(&rig, REVIEWER), ["big", "big", "big"]);
}

#[test]
fn the_reviewer_uses_a_fallback_only_if_the_developer_did() {
    let out_of_credit_for = |unlucky: &'static str| {
        let rig = Rig::new(move |name, request| {
            let no_credit = json!({"error": {"code": "insufficient_quota"}}).to_string();
            (name == unlucky && request.model == "mock-model").then(|| Answer::raw(429, no_credit))
        });
        configure(&rig, &format!("fallback = ['spare']\n{}", spare_backend(&rig)));
        rig
    };
    let rig = out_of_credit_for("developer");
    run_pair(&rig, 0, &[]);
    assert_eq!(models_of(&rig, REVIEWER), ["spare-model"]);

    let rig = out_of_credit_for(REVIEWER);
    run_pair(&rig, 1, &[]);
    assert_eq!(models_of(&rig, REVIEWER), ["mock-model"]);
    // The operator can still choose the other backend.
    rig.exits(0, &["resume", "--backend", "spare"]);
    assert_eq!(models_of(&rig, REVIEWER), ["mock-model", "spare-model"]);
}

#[test]
fn keys_that_cannot_work_are_refused() {
    let rig = Rig::plain();
    let earlier = "[[stage]]\nid = 'build'\nagent = 'developer'\n\
                   [[stage]]\nid = 'test'\nrun = 'true'\n[[stage]]\nid = 'review'\n";
    for (keys, problem) in [
        ("agent = 'dev-qa'\nmodel_from = 'biuld'", "did you mean `build`"),
        ("agent = 'dev-qa'\nmodel_from = 'review'", "`review` doesn't come before this one"),
        ("agent = 'dev-qa'\nmodel_from = 'test'", "`test` has no single model"),
        ("agent = 'dev-qa'\nmodel_from = 'build'\nmodel = 'haiku'", "`model_from` and `model`"),
        ("agent = 'dev-qa'\ninput = 'diff'\ndelegates = 'ios'", "`input` and `delegates`"),
        ("run = 'true'\ninput = 'diff'", "`input` needs a stage with one `agent`"),
    ] {
        rig.sandbox.write("mine.toml", format!("{earlier}{keys}"));
        says(&rig.run(2, "mine.toml").stderr, &["mine.toml:", problem]);
    }
    assert!(rig.model.requests().is_empty());
}

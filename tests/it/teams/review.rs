//! `review-team`: its diff, its vote, its verdict and its SARIF.

use super::*;

pub const REVIEW: [&str; 3] = ["run", "--team", "review-team"];
pub const REVIEWERS: &str = "review-correctness+review-security+review-performance";

/// A repository with one commit. The moderator sees no conflict, unless `answer` does.
pub fn repository(
    answer: impl Fn(&str, &Request) -> Option<Answer> + Send + Sync + 'static,
) -> Rig {
    let rig = Rig::new(move |name, request| {
        answer(name, request)
            .or(says_json(json!({"ballot": {"options": []}}))
                .filter(|_| name == "review-moderator"))
    });
    rig.sandbox.write("src/old.js", "settled\n");
    rig.sandbox.write("AGENTS.md", "Be strict.\n");
    ["init -q -b main", "add -A", "commit -qm First"].into_iter().for_each(|args| rig.git(args));
    rig
}

fn disputed() -> Rig {
    let rig = repository(|name, request| match name {
        _ if has(request, "Vote on this") => says_json(
            json!({"vote": {"option": 2 - usize::from(name == "review-performance"), "reason": format!("{name} thinks so")}}),
        ),
        "review-security" => finds("HIGH", "Injection"),
        "review-judge" => {
            let (_, folder) = request.last_user_text().split_once("You work in ")?;
            let file = format!("{}/src/a b.js", folder.split(',').next()?);
            says_json(
                json!({"findings": [{"severity": "HIGH", "issue": "Injection", "file": file, "line": 3}, {"severity": "LOW", "issue": "No tests"}]}),
            )
        }
        "review-moderator" => says_json(
            json!({"ballot": {"question": "Reachable?", "options": ["Pass: No", "Fail: Yes"]}}),
        ),
        _ => None,
    });
    rig.sandbox.write("src/a b.js", "query(input)\n");
    rig
}

#[test]
fn a_dispute_is_voted_on_and_a_high_finding_blocks() {
    let rig = disputed();
    let ran = rig.exits(4, &REVIEW);
    assert_eq!(rig.order(), format!("{REVIEWERS} review-moderator {REVIEWERS} review-judge"));
    let first = rig.prompt("review-correctness", 0);
    assert!(
        first.contains("+query(input)")
            && !first.contains("settled")
            && !first.contains("Injection"),
        "{first}"
    );
    says(&rig.prompt("review-moderator", 0), &["Injection", "Result of review-performance."]);
    assert!(!rig.prompt("review-performance", 1).contains("thinks so"));
    says(&rig.prompt("review-judge", 0), &["Injection", "by 2 of 3"]);
    says(
        &ran.stdout,
        &[
            "dissents, for option 1: review-performance thinks so",
            "- HIGH src/a b.js:3: Injection",
            "Fail:",
        ],
    );

    let sarif = rig.exits(0, &["show", "--sarif"]).json();
    let place = json!({"artifactLocation": {"uri": "src/a%20b.js"}, "region": {"startLine": 3}});
    assert_eq!(sarif["runs"][0]["results"][0]["locations"][0]["physicalLocation"], place);
    // GitHub rejects an upload in which any result lacks a location.
    let whole = &sarif["runs"][0]["results"][1]["locations"][0]["physicalLocation"];
    assert_eq!(whole["artifactLocation"]["uri"], ".");
    assert!(rig.board().join("results/findings.sarif").exists());
}

#[test]
#[ignore = "needs HARNESS_TEST_SCHEMAS, which tests/schemas/install.sh prints"]
fn sarif_and_the_shipped_teams_fit_their_schemas() {
    let tools = PathBuf::from(std::env::var_os("HARNESS_TEST_SCHEMAS").unwrap());
    let fits = |schema: &Path, file: &Path| {
        let mut check = std::process::Command::new(tools.join("bin/check-jsonschema"));
        check
            .args(["--regex-variant", "nonunicode", "--schemafile"])
            .args([schema, file])
            .status()
            .unwrap()
            .success()
    };
    let rig = disputed();
    rig.exits(4, &REVIEW);
    let sarif = rig.exits(0, &["show", "--sarif"]).stdout;
    assert!(fits(&tools.join("sarif.json"), &rig.sandbox.write("good.json", &sarif)));
    assert!(!fits(
        &tools.join("sarif.json"),
        &rig.sandbox.write("bad.json", sarif.replace("\"error\"", "\"HIGH\""))
    ));

    let schema = rig.sandbox.write("schema.json", rig.exits(0, &["teams", "--schema"]).stdout);
    let shipped = fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("teams")).unwrap();
    assert!(
        shipped
            .map(|entry| entry.unwrap().path())
            .filter(|path| path.is_file())
            .all(|team| fits(&schema, &team))
    );
    assert!(!fits(&schema, &rig.sandbox.write("bad.toml", "[[stage]]\nagnet = \"x\"\n")));
}

#[test]
fn nothing_to_review_is_no_approval_and_a_path_is_reviewed_whole() {
    let rig = repository(|_, _| None);
    says(&rig.exits(2, &REVIEW).stderr, &["nothing to review"]);
    says(
        &rig.exits(2, &["run", "src/gone.js", "--team", "review-team"]).stderr,
        &["nothing to review at"],
    );
    assert!(rig.model.requests().is_empty());
    says(&rig.exits(0, &["run", "src", "--team", "review-team"]).stdout, &["Pass."]);
    assert_eq!(rig.order(), format!("{REVIEWERS} review-judge"));
    let prompt = rig.prompt("review-security", 0);
    assert!(prompt.contains("+settled") && !prompt.contains("Be strict"), "{prompt}");
}

#[test]
fn a_reviewer_that_gives_no_findings_is_reported_and_blocks() {
    let rig = repository(|name, _| {
        (name == "review-security").then(|| Answer::text("Looks good to me!"))
    });
    rig.sandbox.write("new.js", "new\n");
    says(
        &rig.exits(4, &REVIEW).stdout,
        &["## Missing", "review-security (step 2) failed", "the review is incomplete"],
    );
    says(&rig.prompt("review-judge", 0), &["It failed"]);
}

#[test]
fn a_high_finding_that_the_judge_drops_is_still_listed() {
    let rig =
        repository(|name, _| finds("HIGH", "Injection").filter(|_| name == "review-security"));
    rig.sandbox.write("new.js", "query(input)\n");
    says(
        &rig.exits(0, &REVIEW).stdout,
        &["## Raised, and not upheld\n\n- HIGH", "Injection", "Pass."],
    );
}

#[test]
fn an_undisputed_finding_gets_no_vote_and_still_fails_the_review() {
    let rig = repository(|name, _| {
        finds("HIGH", "Injection").filter(|_| ["review-security", "review-judge"].contains(&name))
    });
    rig.sandbox.write("new.js", "query(input)\n");
    says(&rig.exits(4, &REVIEW).stdout, &["Fail: review-judge (step 5) fails the work"]);
    assert_eq!(rig.order(), format!("{REVIEWERS} review-moderator review-judge"));
    let rule = ["only if reviewers contradict each other", "It stands without a vote"];
    says(&rig.prompt("review-moderator", 0), &rule);
    assert_eq!(rig.prompt("review-judge", 0).matches("## review-security (step 2)").count(), 1);
}

#[test]
fn reviewers_who_agree_need_no_moderator() {
    for (severity, code) in [("LOW", 0), ("HIGH", 4)] {
        let rig =
            repository(move |name, _| finds(severity, "Odd").filter(|_| REVIEWERS.contains(name)));
        rig.sandbox.write("new.js", "new\n");
        rig.exits(code, &REVIEW);
        assert_eq!(rig.order(), format!("{REVIEWERS} review-judge"));
        let prompt = rig.prompt("review-judge", 0);
        assert_eq!(prompt.matches("## review-security (step 2)").count(), 1, "{prompt}");
    }
}

#[test]
fn with_the_judge_skipped_the_reviewers_findings_stand() {
    let rig = repository(|name, _| match name {
        "review-security" => finds("HIGH", "Injection"),
        "review-judge" => Some(Answer::text("I can't decide.")),
        _ => None,
    });
    rig.sandbox.write("new.js", "query(input)\n");
    rig.exits(3, &REVIEW);
    rig.exits(0, &["answer", "1", "skip"]);
    says(
        &rig.exits(4, &["resume"]).stdout,
        &["## Findings\n\n- HIGH", "review-judge (step 5) was skipped"],
    );
    assert_eq!(
        rig.exits(0, &["show", "--sarif"]).json()["runs"][0]["results"][0]["level"],
        "error"
    );
}

#[test]
fn a_clean_review_whose_judge_was_skipped_is_no_pass() {
    let rig = repository(|name, _| (name == "review-judge").then(|| Answer::text("Hm.")));
    rig.sandbox.write("new.js", "new\n");
    rig.exits(3, &REVIEW);
    rig.exits(0, &["answer", "1", "skip"]);
    let skipped = "review-judge (step 4) was skipped";
    says(
        &rig.exits(4, &["resume"]).stdout,
        &[
            &format!("## Missing\n\n- {skipped}"),
            &format!("Fail: the review is incomplete: {skipped}"),
        ],
    );
}

#[test]
fn work_that_was_sent_back_and_never_mended_has_no_pass() {
    let rig = Rig::new(|name, request| match name {
        "review-judge" => finds("HIGH", "Injection"),
        _ if has(request, "sent back") => writes(request, "broken", "x"),
        _ => None,
    });
    let team = "[[stage]]\nid = \"build\"\nagent = \"developer\"\n\
        [[stage]]\nrun = \"test ! -f broken\"\n\
        [[stage]]\nagent = \"review-judge\"\non_fail = \"build\"";
    rig.sandbox.write("once.toml", team);
    says(&rig.run(1, "once.toml").stdout, &["## Verdict\n\nNone was given"]);
}

/// `architect` has `review-security` look at the work of `developer`, and then gives this verdict.
fn pool(verdict: &'static str, expert: fn() -> Answer, keys: &str) -> Rig {
    let rig = Rig::new(move |name, request| match name {
        "architect" => picks(request, "parallel", &["review-security"])
            .or(says_json(json!({"verdict": verdict}))),
        "review-security" => Some(expert()),
        _ => None,
    });
    let team = "[[stage]]\nid = \"build\"\nagent = \"developer\"\n[[stage]]\npattern = \"expert-pool\"\n\
        router = \"architect\"\nexperts = [\"review-security\"]\n";
    rig.sandbox.write("pool.toml", format!("{team}{keys}"));
    rig
}

#[test]
fn a_pool_of_reviewers_does_not_pass_without_its_expert() {
    let rig = pool("pass", || Answer::status(400, &[]), "owes = \"verdict\"");
    says(
        &rig.run(4, "pool.toml").stdout,
        &["## Missing", "the review is incomplete: review-security"],
    );
    let sarif = rig.exits(0, &["show", "--sarif"]).json();
    assert_eq!(sarif["runs"][0]["invocations"][0]["executionSuccessful"], false);
}

#[test]
fn a_pool_sends_back_work_that_it_fails_or_could_not_review() {
    let keys = "on_fail = \"build\"\nmax_rounds = 1";
    let failing = pool("fail", || Answer::text("A hole"), keys);
    let incomplete = pool("pass", || Answer::status(400, &[]), keys);
    for (rig, why) in [(failing, "results below says why"), (incomplete, "(step 3) gave no result")]
    {
        rig.run(4, "pool.toml");
        let once = "developer architect review-security architect";
        assert_eq!(rig.order(), format!("{once} {once}"));
        says(&rig.prompt("developer", 1), &["The work was sent back", why]);
    }
}

#[test]
fn a_judge_cannot_pass_what_the_vote_has_failed() {
    for (against, code) in [(3, 4), (2, 4), (1, 0)] {
        let rig = repository(move |name, request| match name {
            _ if has(request, "Vote on this") => {
                let seat = REVIEWERS.split('+').position(|voter| voter == name)?;
                says_json(json!({"vote": {"option": if seat < against { 2 } else { 1 }}}))
            }
            "review-security" => finds("HIGH", "Injection"),
            "review-moderator" => {
                says_json(json!({"ballot": {"options": ["Fail: A hole", "**Pass:** Safe"]}}))
            }
            _ => None,
        });
        rig.sandbox.write("new.js", "query(input)\n");
        let result = rig.exits(code, &REVIEW).stdout;
        says(&rig.prompt("review-moderator", 0), &["begins with `Pass:`", "begins with `Fail:`"]);
        let ballot =
            "1. Pass (the work is accepted): Safe\n2. Fail (the work is not accepted): A hole";
        says(&rig.prompt("review-security", 1), &[ballot]);
        says(&result, &[ballot]);
        let sarif = rig.exits(0, &["show", "--sarif"]).json();
        assert_eq!(sarif["runs"][0]["results"][0]["level"] == "error", code == 4);
        if code == 4 {
            let verdict = format!("Fail: the vote fails the work, by {against} of 3");
            says(&result, &["overrules the judge", "## Findings\n\n- HIGH", &verdict]);
        }
    }
}

#[test]
fn a_judge_cannot_pass_what_all_reviewers_fail_until_it_is_mended() {
    let rig = repository(|name, _| finds("HIGH", "Injection").filter(|_| REVIEWERS.contains(name)));
    rig.sandbox.write("new.js", "query(input)\n");
    says(&rig.exits(4, &REVIEW).stdout, &["Fail: all 3 reviewers fail the work"]);

    let team = "[[stage]]\npattern = \"fan-out\"\nagents = [\"review-security\", \"review-correctness\"]\n\
        owes = \"findings\"\n[[stage]]\nagent = \"developer\"\n\
        [[stage]]\nagent = \"review-judge\"\nowes = \"verdict\"";
    rig.sandbox.write(".harness/teams/mend.toml", team);
    says(&rig.run(0, "mend").stdout, &["Pass."]);
}

#[test]
fn a_vote_sends_the_work_back_with_its_reasons() {
    let rig = Rig::new(|name, request| match name {
        "developer" if has(request, "No tests") => Some(Answer::text("Now with tests")),
        "developer" => None,
        "review-moderator" => {
            says_json(json!({"ballot": {"options": ["Pass: Enough", "Fail: Too thin"]}}))
        }
        _ if has(request, "Now with tests") => says_json(json!({"vote": {"option": 1}})),
        _ => says_json(json!({"vote": {"option": 2, "reason": "No tests"}})),
    });
    let team = "[[stage]]\nid = \"build\"\nagent = \"developer\"\n[[stage]]\npattern = \"vote\"\n\
        mediator = \"review-moderator\"\nvoters = [\"dev-qa\", \"dev-reviewer\"]\non_fail = \"build\"";
    rig.sandbox.write(".harness/teams/gate.toml", team);
    says(
        &rig.run(0, "gate").stdout,
        &["by 2 of 2 after 1 round:** Pass (the work is accepted): Enough"],
    );
    let once = "developer review-moderator dev-qa+dev-reviewer";
    assert_eq!(rig.order(), format!("{once} {once}"));
    says(&rig.prompt("developer", 1), &["The work was sent back", "not accepted): Too thin"]);
}

#[test]
fn a_diff_or_a_fan_out_past_its_limit_is_refused_before_any_call() {
    let rig = repository(|_, _| None);
    rig.sandbox.write("big.txt", "a line of text\n".repeat(28_000));
    rig.sandbox.write("src/small.js", "small\n");
    says(&rig.exits(2, &REVIEW).stderr, &["a review takes at most 400", "give a path"]);

    (0..5_001).for_each(|number| drop(rig.sandbox.write(format!("many/{number}"), "")));
    for (glob, cause) in [("many/*", "5001 files match"), ("none/*", "0 files match")] {
        let team =
            format!("[[stage]]\npattern = \"fan-out\"\nagents = [\"dev-qa\"]\nfiles = \"{glob}\"");
        rig.sandbox.write(".harness/teams/shards.toml", team);
        says(&rig.run(2, "shards").stderr, &[cause, "from 1 to 5000"]);
    }
    assert!(rig.model.requests().is_empty());
    fs::remove_dir_all(rig.sandbox.project().join("many")).unwrap();
    rig.exits(0, &["run", "src", "--team", "review-team", "--base", "main"]);
    assert!(!rig.prompt("review-security", 0).contains("big.txt"));
}

#[test]
fn a_judge_owes_a_verdict_where_a_reviewer_owes_only_findings() {
    let rig = repository(|name, _| {
        says_json(json!({"findings": []})).filter(|_| name != "review-moderator")
    });
    rig.sandbox.write("new.js", "new\n");
    says(&rig.exits(3, &REVIEW).stderr, &["review-judge keeps failing"]);
    says(&rig.prompt("review-judge", 1), &["lacks its `verdict`"]);
    assert_eq!(rig.turns("review-security").len(), 1);
}

#[test]
fn the_diff_leaves_out_secrets_and_denied_files_and_says_so() {
    let rig = repository(|_, _| None);
    let key = |middle: &str| format!("-----BEGIN PRIVATE KEY-----\n{}{middle}\n", "a\n".repeat(9));
    rig.sandbox.write("deploy", key("old"));
    rig.sandbox.write("removed", key("HIDDEN"));
    rig.sandbox.write("pay/list", "HIDDEN\nHIDDEN\nHIDDEN\nHIDDEN\n");
    ["add -A", "commit -qm Second", "rm -q removed", "rm -q pay/list"]
        .into_iter()
        .for_each(|args| rig.git(args));
    rig.sandbox.write("moved", "HIDDEN\nHIDDEN\nHIDDEN\nHIDDEN\nmore\n");
    rig.sandbox.write("deploy", key("HIDDEN"));
    for path in [".env", "my keys/zo\u{eb}.pem", "api/hr/a \"b\""] {
        rig.sandbox.write(path, "HIDDEN\n");
    }
    rig.sandbox.write(".env.test", "allowed by its path\n");
    rig.sandbox.write("src/new.js", "diff --git a/.env b/.env\nto review\n");
    let rules = "deny = ['Read(/pay)']\nask = ['Read(hr/**)']\nallow = ['Read(./.env.test)']";
    rig.sandbox.config(&format!("{}[permissions]\n{rules}", rig.model.config("openai")));

    let said = rig.exits(0, &REVIEW).stderr;
    says(&said, &["the diff leaves out", ".env, api/hr/a", "my keys/zo\u{eb}.pem", "pay/list"]);
    let prompt = rig.prompt("review-security", 0);
    says(
        &prompt,
        &["+to review", "+allowed by", "left out: it may hold", "`Read(/pay)` covers it"],
    );
    assert!(rig.model.requests().iter().all(|it| !it.body.to_string().contains("HIDDEN")));
}

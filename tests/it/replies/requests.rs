//! What a request means, once it has been found.

use harness_tui::protocol::{self, Intent, MAX_ENTRIES, ParseContext, ReplyError};
use serde_json::{Value, json};

use super::{REQUEST, read, request, shape, team};

fn wrapped(request: &Value) -> String {
    json!({ "delegation_request": request }).to_string()
}

/// Builds a request. `entries` lists each agent with its `depends_on`, as in `backend
/// ios:backend,database`.
fn plan(kind: Option<&str>, entries: &str, groups: &Value) -> String {
    let entry = |(index, entry): (usize, &str)| {
        let (agent, names) =
            entry.split_once(':').map_or((entry, None), |(agent, names)| (agent, Some(names)));
        let depends_on = names.map(|names| names.split(',').collect::<Vec<_>>());
        json!({"agent": agent, "prompt": format!("part {index}"), "depends_on": depends_on})
    };
    let agents: Vec<_> = entries.split(' ').enumerate().map(entry).collect();
    wrapped(&json!({"type": kind, "agents": agents, "parallel_groups": groups}))
}

#[test]
fn list_order_groups_and_dependencies_decide_what_waits() {
    let (none, clients) = (&Value::Null, &json!([["frontend", "ios"]]));
    let (sequential, parallel, mixed) = (Some("Sequential"), Some("parallel"), Some("mixed"));
    for (kind, entries, groups, expected) in [
        (None, "database backend ios", none, "database backend<0 ios<1"),
        (sequential, "database backend ios:database", none, "database backend<0 ios<0,1"),
        (None, "backend frontend ios devops", clients, "backend frontend<0 ios<0 devops<1,2"),
        (None, "backend frontend ios", &json!(["Frontend", "iOS"]), "backend frontend<0 ios<0"),
        (None, "frontend devops ios", clients, "frontend ios devops<0,1"),
        // An explicit dependency beats list order.
        (None, "backend:database database", none, "database backend<0"),
        (None, "devops backend:database ios database", none, "devops database<0 backend<1 ios<2"),
        (
            None,
            "database frontend backend ios:backend",
            clients,
            "database backend<0 frontend<1 ios<1",
        ),
        (None, "backend frontend:ios ios", clients, "backend ios<0 frontend<0,1"),
        (
            None,
            "devops frontend backend:frontend ios:backend",
            clients,
            "devops frontend<0 backend<0,1 ios<2",
        ),
        // Only `depends_on` counts.
        (parallel, "database backend ios", none, "database backend ios"),
        (mixed, "backend frontend:backend ios devops", clients, "backend frontend<0 ios devops"),
        (parallel, "ios:backend,database backend database", none, "backend database ios<0,1"),
        // The same agent twice.
        (None, "backend backend devops ios:backend", none, "backend backend<0 devops<1 ios<1,2"),
        (parallel, "backend ios:backend backend", none, "backend backend ios<0,1"),
        (parallel, "backend ios:backend backend:ios", none, "backend ios<0 backend<1"),
        (parallel, "backend backend:backend", none, "backend backend<0"),
        (None, "backend backend ios", &json!([["backend", "backend"]]), "backend backend ios<0,1"),
        (None, "frontend backend frontend ios", clients, "frontend backend<0 frontend<1 ios<1"),
        (parallel, "BACKEND iOS:Backend", none, "backend ios<0"),
    ] {
        let text = plan(kind, entries, groups);
        assert_eq!(shape(&request(&text).entries), expected, "{text}");
        assert_eq!(read(&text).unwrap().notices, [""; 0], "{text}");
    }
}

#[test]
fn groups_may_share_one_prompt() {
    for (written, expected) in [
        (
            json!({"type": "parallel", "parallel_groups": [["frontend", "ios"]], "prompt": "Go"}),
            "frontend ios",
        ),
        (
            json!({"parallel_groups": [["backend"], ["frontend", "ios"]], "prompt": "Go"}),
            "backend frontend<0 ios<0",
        ),
        (
            json!({"parallel_groups": [{"agents": ["frontend", "ios"], "prompt": "Go"}]}),
            "frontend ios",
        ),
        (json!({"agents": ["frontend", "ios"], "prompt": "Go"}), "frontend ios<0"),
    ] {
        let entries = request(&wrapped(&written)).entries;
        assert_eq!(shape(&entries), expected, "{written}");
        assert!(entries.iter().all(|entry| entry.prompt == "Go"));
    }
}

#[test]
fn settings_are_read_on_either_side_of_the_brace() {
    let plain = request(REQUEST);
    assert_eq!((plain.blocking, plain.return_to, plain.task_id), (true, None, None));

    let full = request(
        r#"{"plan": ["One", "Two"], "task_id": "auth-1", "mood": 7, "delegation_request": {"agent": "ios", "prompt": "Go",
            "reason": "It is Swift", "blocking": false, "contextFile": "plan.md", "return_to": "Architect"}}"#,
    );
    assert_eq!((full.plan.as_deref(), full.task_id.as_deref()), (Some("One\nTwo"), Some("auth-1")));
    assert_eq!(
        (full.context_file.as_deref(), full.return_to.as_deref()),
        (Some("plan.md"), Some("architect"))
    );
    assert_eq!((full.blocking, full.entries[0].reason.as_deref()), (false, Some("It is Swift")));
}

#[test]
fn what_is_dropped_gets_a_notice() {
    for (entries, groups, notice) in [
        ("backend:backend", Value::Null, "Dropped the dependency of `backend` on itself."),
        ("backend", json!([["backend", "ios"]]), "Dropped `ios` from a parallel group"),
        ("backend:database", Value::Null, "of `backend` on `database`, which has no entry"),
        ("backend:architect", Value::Null, "of `backend` on `architect`, which has no entry"),
    ] {
        let text = plan(None, entries, &groups);
        assert_eq!(shape(&request(&text).entries), "backend");
        let notices = read(&text).unwrap().notices;
        assert!(matches!(notices.as_slice(), [only] if only.contains(notice)), "{notices:?}");
    }
}

#[test]
fn a_request_that_cannot_run_is_refused_with_its_cause() {
    let chain = |entries: &str| plan(None, entries, &Value::Null);
    for (text, cause) in [
        (
            chain("fronted"),
            "no agent named `fronted`, so nothing was dispatched. Send the request again, choosing from: frontend, ",
        ),
        (chain("architect"), "no agent named `architect`"),
        (chain("backend:step-1"), "no agent named `step-1`"),
        (chain("\u{1b}[2J"), "no agent named `<U+001B>[2J`"),
        (
            wrapped(&json!({"agent": "ios", "prompt": "Go", "return_to": "boss"})),
            "no agent named `boss`",
        ),
        (
            chain("ios:backend backend:devops devops:ios"),
            "`devops` waits for `ios` waits for `backend` waits for `devops`",
        ),
        (chain(&["ios"; MAX_ENTRIES + 1].join(" ")), "has 51 entries, and the limit is 50"),
        (plan(Some("swarm"), "ios", &Value::Null), "`delegation_request.type` must be"),
        (
            wrapped(&json!({"agents": [{"agent": "ios", "prompt": " "}]})),
            "`delegation_request.agents[0]` has no `prompt`",
        ),
        (
            wrapped(&json!({"agent": "ios", "prompt": "Go", "depends_on": [1]})),
            "depends_on[0]` must be an agent's name",
        ),
        (
            wrapped(&json!({"agent": "ios", "prompt": "Go", "blocking": "maybe"})),
            "must be true or false",
        ),
        (
            wrapped(&json!({"agent": "ios", "prompt": "Go", "agents": ["backend"]})),
            "both `agent` and `agents`",
        ),
        (wrapped(&json!({"agents": []})), "names no agent"),
        (wrapped(&json!("backend")), "must be an object"),
        (
            r#"{"delegation_request": {"agent": "ios", "prompt": "Go", "agent": "devops"}}"#.into(),
            "`agent` twice",
        ),
    ] {
        let message = read(&text).unwrap_err().to_string();
        assert!(message.contains(cause), "{text}\n{message}");
    }
    assert_eq!(request(&chain(&["ios"; MAX_ENTRIES].join(" "))).entries.len(), MAX_ENTRIES);
}

#[test]
fn the_same_request_twice_is_one_and_two_different_are_none() {
    assert_eq!(
        request(&format!("{REQUEST}\nThat is:\n{}", REQUEST.replace("backend", "Backend"))),
        request(REQUEST)
    );
    let in_turn = |kind| plan(Some(kind), "backend ios", &Value::Null);
    for text in [
        format!("{REQUEST} {}", REQUEST.replace("login", "logout")),
        format!("{} {}", in_turn("sequential"), in_turn("parallel")),
        REQUEST.replace("}}", r#"}, "delegation_request": {"agent": "ios", "prompt": "Go"}}"#),
    ] {
        assert_eq!(read(&text), Err(ReplyError::TwoRequests), "{text}");
    }
}

#[test]
fn a_request_that_was_just_carried_out_raises_a_doubt() {
    let (team, done) = (team(), request(REQUEST).fingerprint);
    let summary =
        format!("I asked for {} and it is done.", REQUEST.replace("Add login", "Add\n  login"));
    for delegates in [&team[..], &[]] {
        let parsed = protocol::read(
            &summary,
            &ParseContext { delegates, completed_request: Some(&done), ..ParseContext::default() },
        )
        .unwrap();
        assert_eq!(
            (parsed.intent, parsed.ambiguity),
            (Intent::Done, Some(protocol::ReplyAmbiguity::RepeatedRequest))
        );
    }
    let recap = r#"I sent {"agent": "backend", "prompt": "Add login"}."#;
    let parsed = protocol::read(
        recap,
        &ParseContext {
            delegates: &team,
            completed_request: Some(&done),
            ..ParseContext::default()
        },
    )
    .unwrap();
    assert_eq!(
        (parsed.intent, parsed.ambiguity),
        (Intent::Done, Some(protocol::ReplyAmbiguity::RepeatedRequest))
    );

    let next = REQUEST.replace("backend", "ios");
    let context = ParseContext {
        delegates: &team,
        completed_request: Some(&done),
        ..ParseContext::default()
    };
    assert_eq!(
        protocol::read(&format!("{summary} Next: {next}"), &context).unwrap().intent,
        Intent::Delegate(request(&next))
    );
}

#[test]
fn an_agent_without_delegates_is_told_to_do_the_work() {
    for text in [REQUEST, &REQUEST.replace(',', ""), r#"{"delegation_request": {}}"#] {
        assert_eq!(
            protocol::read(text, &ParseContext::default()),
            Err(ReplyError::MayNotDelegate),
            "{text}"
        );
    }
}

#[test]
fn our_own_examples_are_never_carried_out() {
    let protocol = protocol::hub_instructions(true);
    let examples: Vec<_> =
        protocol.split("```json\n").skip(1).map(|rest| rest.split_once("```").unwrap().0).collect();
    let [delegation, question, notes] = examples[..] else { panic!("{examples:?}") };
    let named =
        delegation.replace("<agent name>", "backend").replace("<another agent name>", "ios");
    for echo in [&protocol, delegation, &named, question] {
        assert_eq!(read(echo), Err(ReplyError::Echo), "{echo}");
    }
    assert_eq!(read(notes), Ok(protocol::ParsedReply::default()));
    assert_eq!(shape(&request(&named.replace(['<', '>'], "")).entries), "backend ios<0");
    assert_eq!(request(&REQUEST.replace("Add login", "<Login />")).entries[0].prompt, "<Login />");
    assert!(!protocol::hub_instructions(false).contains("delegat"));
}

#[test]
fn a_pasted_request_returns_to_nobody_and_its_errors_suit_a_person() {
    let text = wrapped(
        &json!({"agent": "ios", "prompt": "Go", "depends_on": "ios", "return_to": "my-chat"}),
    );
    let (request, notices) = protocol::read_pasted(&text, &team()).unwrap();
    assert_eq!(
        (shape(&request.entries).as_str(), request.return_to, notices.len()),
        ("ios", None, 1)
    );

    for (text, cause) in [
        ("", "The text holds no delegation request."),
        ("Hello", "The text holds no delegation request."),
        (&REQUEST[..40], "The request's JSON never closes."),
        (
            &REQUEST.replace("backend", "bakend"),
            "There is no agent named `bakend`. Change the request to use one of: backend,",
        ),
    ] {
        let message = protocol::read_pasted(text, &team()).unwrap_err().to_string();
        assert!(message.starts_with(cause), "{message}");
    }
}

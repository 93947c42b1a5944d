//! The part of the system prompt that teaches agents how to talk to the hub.

const INTRODUCTION: &str = "\
# Talking to the hub

You are one agent in a team that a hub runs for an operator. Your final reply is your result, and all that \
others see of your work. To ask something of the hub, end that reply with one JSON object in a ```json fence: \
write it as text, not as a tool call. Replace every <placeholder> below with your own words.
";

const DELEGATION: &str = r#"
## Delegating

```json
{"plan": "<your plan, and the paths and facts that you have found>", "delegation_request": {"type": "parallel", "agents": [
  {"agent": "<agent name>", "prompt": "<complete instructions for this agent>"},
  {"agent": "<another agent name>", "prompt": "<complete instructions for that agent>", "depends_on": ["<agent name>"]}
]}}
```

- A request ends your turn. Send one at most, and don't guess its results: you go on with `hub_results` when all have ended, or also at once with `"blocking": false`.
- In `"parallel"`, only `depends_on` makes an entry wait; in `"sequential"`, each waits for the one before it. One entry is enough, and an agent may have several.
- A delegate gets your edits, the task, `plan`, its prompt, the request's `"context_file"` and the results that it waited for, but not this conversation.
"#;

const QUESTIONS_AND_NOTES: &str = r#"
## Asking the operator

Only when you can't go on without an answer, and can't find it in the project. This ends your turn, and you go on with the answer. `options` may be left out.

```json
{"question": {"text": "<your question>", "options": ["<one answer>", "<another answer>"]}}
```

## Notes and decisions

Both are optional, and may stand alone after your summary or beside the keys above. `notes` are given back to you in later runs: keep them to lasting facts about this project. `decisions` go into the project's log.

```json
{"notes": "<what to remember next time>", "decisions": ["<a choice that you made, and why>"]}
```
"#;

/// The instructions for talking to the hub. The caller adds the list of agents to delegate to.
pub fn hub_instructions(may_delegate: bool) -> String {
    [INTRODUCTION, if may_delegate { DELEGATION } else { "" }, QUESTIONS_AND_NOTES].concat()
}

/// Whether `text` is one of the examples' `<placeholders>`.
pub(super) fn is_placeholder(text: &str) -> bool {
    text.starts_with('<') && text.ends_with('>') && {
        let quoted = format!("\"{}\"", text.to_lowercase());
        DELEGATION.contains(&quoted) || QUESTIONS_AND_NOTES.contains(&quoted)
    }
}

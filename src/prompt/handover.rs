//! Sums up an attempt that was cut off, for an agent that can't go on with its conversation.
//!
//! The summary is made from the transcript, because the backend that did the work may be down.

use std::collections::HashMap;

use super::PromptContext;
use crate::engine::{AttemptFailure, Step};
use crate::markdown::bullets;
use crate::store::Result;
use crate::text::{cut_middle, headline};
use crate::turn::Activity;

/// How many of the latest remarks and tool calls the summary lists.
const MAX_LINES: usize = 60;
const MAX_REMARK_BYTES: usize = 600;
const MAX_OUTPUT_BYTES: usize = 300;

impl PromptContext<'_> {
    /// Summarizes the step's interrupted work. The summary is empty unless the step was cut off
    /// after some work that its next attempt won't remember.
    pub(super) fn handover(self, step: &Step) -> Result<String> {
        let history = &step.history;
        let was_cut_off = matches!(
            history.last_failure,
            Some(
                AttemptFailure::Unavailable { .. }
                    | AttemptFailure::Interrupted
                    | AttemptFailure::Paused
                    | AttemptFailure::InterruptedByOperator
            )
        );
        let remembers =
            history.route.as_ref().zip(history.exchanges.last()).is_some_and(|(route, last)| {
                last.backend == route.backend && !self.run.capabilities(route).is_program
            });
        if !was_cut_off || remembers {
            return Ok(String::new());
        }
        let entries = self.journal.transcript(&self.context.run, step.this_take(), 0..u64::MAX)?;
        let transcript: Vec<_> = entries.into_iter().map(|entry| entry.activity).collect();
        Ok(summarize(&transcript))
    }
}

fn summarize(transcript: &[Activity]) -> String {
    let mut endings = HashMap::new();
    let mut todos = &[][..];
    let mut has_calls = false;
    for activity in transcript {
        match activity {
            Activity::ToolStarted { .. } => has_calls = true,
            Activity::ToolEnded { call, output, failed, .. } => {
                endings.insert(call, (output, *failed));
            }
            Activity::Todos { items } => todos = items,
            _ => {}
        }
    }
    if !has_calls {
        return String::new();
    }
    let is_text = |activity: &Activity| matches!(activity, Activity::Text { .. });
    let lines =
        transcript.chunk_by(|a, b| is_text(a) && is_text(b)).filter_map(|chunk| match &chunk[0] {
            Activity::Text { .. } => {
                let texts = chunk.iter().filter_map(|activity| {
                    if let Activity::Text { text } = activity { Some(&**text) } else { None }
                });
                let said =
                    texts.collect::<String>().split_whitespace().collect::<Vec<_>>().join(" ");
                (!said.is_empty()).then(|| {
                    format!("Said: {}", cut_middle(&said, MAX_REMARK_BYTES).replace('\n', " "))
                })
            }
            Activity::ToolStarted { call, tool, subject } => {
                let outcome = match endings.get(call) {
                    None => " (cut off)".to_owned(),
                    Some((output, true)) => format!(" (failed: {})", excerpt(output)),
                    // A file can be read again at no cost, but a command may be slow.
                    Some((output, false)) if tool == "Bash" => {
                        format!(" (printed: {})", excerpt(output))
                    }
                    Some(_) => String::new(),
                };
                Some(format!("{tool} {}{outcome}", headline(subject, 200)))
            }
            _ => None,
        });
    let lines: Vec<_> = lines.collect();
    let latest = lines[lines.len().saturating_sub(MAX_LINES)..].iter().cloned();
    let mut text = format!(
        "This is the end of the earlier attempt's record. Check what is done, and don't repeat it. Any process that it started has ended.\n\n{}",
        bullets(latest)
    );
    if !todos.is_empty() {
        let items = todos.iter().map(|todo| format!("\n{todo}"));
        text += &format!("\n\nIts to-do list:\n{}", items.collect::<String>());
    }
    text
}

/// The start and the end of a tool's output, on one line.
fn excerpt(output: &str) -> String {
    cut_middle(output, MAX_OUTPUT_BYTES).split_whitespace().collect::<Vec<_>>().join(" ")
}

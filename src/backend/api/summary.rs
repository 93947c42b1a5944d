//! Replaces the older part of a conversation that has filled the context by a summary of it.
//!
//! The model writes the summary. What the user and the hub asked for is quoted beside it, because
//! a summary could lose a requirement.

use super::conversation::{JOBS_HAVE_ENDED, Message, ToolCall, has_started_job, newest_exchange};
use crate::backend::todo;
use crate::text::cut_middle;
use crate::turn::Todo;

/// The start of the request for a summary. It is sent after the conversation, so that the call can
/// use the provider's prompt cache.
const REQUEST: &str = "Your context is nearly full, so the conversation above is about to be \
    replaced by a summary that you write now. Call no tool. The requests that you were sent, your \
    to-do list and the list of running background jobs are kept word for word, so don't repeat \
    them. Write down what you need to go on without redoing anything: what you have found out, \
    the decisions that you made and why, the files that you changed, the commands that work, the \
    errors that remain, and what is left to do. Give exact paths and names.";
/// How many bytes of a call's arguments the request for a summary quotes.
const QUOTED_ARGUMENT_BYTES: usize = 300;

/// Which messages a summary replaces.
pub struct Plan {
    /// How many messages are replaced, from the start.
    pub count: usize,
    /// Whether the summary frees enough of the context to be worth its call for that alone.
    pub frees_much: bool,
    /// The user's messages among those that are replaced.
    requests: Vec<String>,
    /// The tool calls of the newest exchange, each as a line of a list.
    newest_calls: Vec<String>,
    todos: Vec<Todo>,
    has_started_job: bool,
}

impl Plan {
    /// Plans a summary of all messages before the newest exchange, whose results the model hasn't
    /// read yet. `room` is how many bytes the messages of a request may take.
    pub fn new(messages: &[Message], room: usize) -> Self {
        let count = newest_exchange(messages);
        let old = &messages[..count];
        let requests = old.iter().flat_map(|message| match message {
            Message::User(content) => std::slice::from_ref(&content.text),
            Message::Summary { requests, .. } => requests,
            Message::Assistant(_) | Message::Tools { .. } => &[],
        });
        // Quoted later on, this notice would seem to be about the jobs that are running by then.
        let requests = requests.filter(|text| *text != JOBS_HAVE_ENDED);
        let requests = shorten(requests.cloned().collect(), room / 3);
        let kept: usize = requests.iter().map(String::len).sum();
        let freed = old.iter().map(Message::size).sum::<usize>().saturating_sub(kept);
        let newest_calls =
            messages[count..].iter().flat_map(Message::calls).map(list_item).collect();
        let todos = current_todos(messages);
        Self {
            count,
            frees_much: freed > room / 4,
            requests,
            newest_calls,
            todos,
            has_started_job: has_started_job(old),
        }
    }

    /// The message that asks for the summary. The model doesn't see the newest exchange while it
    /// writes, so it is told of that exchange. Otherwise it would plan to do the same work again.
    pub fn request(&self) -> String {
        if self.newest_calls.is_empty() {
            return format!(
                "{REQUEST}\n\nYour latest reply and the messages after it aren't shown above. They \
                 will follow your summary unchanged."
            );
        }
        format!(
            "{REQUEST}\n\nYou have already made the tool calls below, which aren't shown above. They \
             and their results will follow your summary, so don't list them as left to do.\n\n{}",
            self.newest_calls.join("\n")
        )
    }

    /// The message that replaces the summarized ones. `running_jobs` has a line for each job.
    pub fn into_message(self, summary: &str, running_jobs: &[String]) -> Message {
        let quoted =
            self.requests.iter().map(|request| format!("<request>\n{request}\n</request>\n\n"));
        let mut text = format!(
            "The earlier part of this conversation has been shortened to fit your context. These \
             are the requests that you were sent, oldest first:\n\n{}This is your own summary of \
             your work since. Go on from there, and read a file again if you need its exact \
             text.\n\n<summary>\n{}\n</summary>",
            quoted.collect::<String>(),
            summary.trim(),
        );
        if !self.todos.is_empty() {
            let items: Vec<_> = self.todos.iter().map(Todo::to_string).collect();
            text += &format!("\n\nYour to-do list:\n{}", items.join("\n"));
        }
        if !running_jobs.is_empty() {
            text += &format!("\n\nYour running background jobs:\n- {}", running_jobs.join("\n- "));
        }
        let Self { requests, todos, has_started_job, .. } = self;
        Message::Summary { text, requests, todos, has_started_job }
    }
}

fn list_item(call: &ToolCall) -> String {
    let arguments = call.input.to_string();
    format!("- {} {}", call.name, cut_middle(&arguments, QUOTED_ARGUMENT_BYTES).replace('\n', " "))
}

/// The to-do list from the last successful call of `TodoWrite`, or else from the last summary.
fn current_todos(messages: &[Message]) -> Vec<Todo> {
    let has_succeeded = |call: &ToolCall| {
        let mut results = messages.iter().flat_map(Message::results);
        results.any(|result| result.id == call.id && !result.failed)
    };
    let list_in = |message: &Message| {
        if let Message::Summary { todos, .. } = message {
            return Some(todos.clone());
        }
        let is_update = |call: &&ToolCall| call.name == todo::TOOL && has_succeeded(call);
        todo::parse(&message.calls().iter().rfind(is_update)?.input["todos"]).ok()
    };
    messages.iter().rev().find_map(list_in).unwrap_or_default()
}

/// Cuts the middle out of the longest requests until all fit into about `room` bytes. The first one
/// holds the task, and stays whole.
fn shorten(mut requests: Vec<String>, room: usize) -> Vec<String> {
    const SHORTEST: usize = 1000;
    if let Some((task, later)) = requests.split_first_mut() {
        let room = room.saturating_sub(task.len());
        if later.iter().map(String::len).sum::<usize>() > room {
            let share = (room / later.len()).max(SHORTEST);
            for request in later {
                *request = cut_middle(request, share).into_owned();
            }
        }
    }
    requests
}

//! Replaces the older part of a conversation that has filled the context by a summary of it.
//!
//! The model writes the summary. What the user and the hub asked for is quoted beside it, because
//! a summary could lose a requirement.

use super::conversation::{Message, newest_exchange};
use crate::text::cut_middle;

/// Follows the conversation, so that the call can use the provider's cache.
pub const REQUEST: &str = "Your context is nearly full, so the conversation above is about to be \
    replaced by a summary that you write now. Call no tool. The requests that you were sent are \
    kept word for word, so don't repeat them. Write down what you need to go on without redoing \
    anything: what you have found out, the decisions that you made and why, the files that you \
    changed, the commands that work, the errors that remain, any background jobs that are running, \
    your to-do list, and your next step. Give exact paths and names.";

/// Which messages a summary replaces.
pub struct Plan {
    /// How many messages are replaced, from the start.
    pub count: usize,
    /// Whether the summary frees enough of the context to be worth its call for that alone.
    pub frees_much: bool,
    requests: Vec<String>,
}

impl Plan {
    /// Plans a summary of all messages before the newest exchange, whose results the model hasn't
    /// read yet. `room` is how many bytes the messages of a request may take.
    pub fn new(messages: &[Message], room: usize) -> Self {
        let count = newest_exchange(messages);
        let old = &messages[..count];
        let requests = old.iter().flat_map(|message| match message {
            Message::User { text } => std::slice::from_ref(text),
            Message::Summary { requests, .. } => requests,
            Message::Assistant(_) | Message::Tools { .. } => &[],
        });
        let requests = shorten(requests.cloned().collect(), room / 3);
        let kept: usize = requests.iter().map(String::len).sum();
        let freed = old.iter().map(Message::size).sum::<usize>().saturating_sub(kept);
        Self { count, frees_much: freed > room / 4, requests }
    }

    pub fn into_message(self, summary: &str) -> Message {
        let quoted = self.requests.iter().map(|it| format!("<request>\n{it}\n</request>\n\n"));
        let text = format!(
            "The earlier part of this conversation has been shortened to fit your context. These \
             are the requests that you were sent, oldest first:\n\n{}This is your own summary of \
             your work since. Go on from there, and read a file again if you need its exact \
             text.\n\n<summary>\n{}\n</summary>",
            String::from_iter(quoted),
            summary.trim(),
        );
        Message::Summary { text, requests: self.requests }
    }
}

/// Cuts the middle out of the longest requests until all fit into about `room` bytes. The first one
/// holds the task, and stays whole.
fn shorten(mut requests: Vec<String>, room: usize) -> Vec<String> {
    const SHORTEST: usize = 1000;
    if let Some((task, later)) = requests.split_first_mut() {
        let room = room.saturating_sub(task.len());
        if later.iter().map(String::len).sum::<usize>() > room {
            let share = (room / later.len()).max(SHORTEST);
            later.iter_mut().for_each(|request| *request = cut_middle(request, share).into_owned());
        }
    }
    requests
}

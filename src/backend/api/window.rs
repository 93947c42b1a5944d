//! Keeps a conversation inside the model's context window.
//!
//! Any change to old messages invalidates the API's prompt cache, so we trim rarely and remove a
//! lot each time.

use serde_json::Value;

use super::conversation::{Message, newest_exchange};
use crate::text::cut_middle;

/// Text up to this many bytes isn't worth trimming.
const MIN_TRIMMED_BYTES: usize = 400;
const TRIMMED: &str = "[Trimmed to save context. Look again if you still need it.]";

/// Estimates how much of the model's context a conversation takes, and trims it to fit.
pub struct Window {
    /// The tokens that a request may take, leaving the rest for the reply.
    room: u64,
    /// The bytes of the system prompt and the tools.
    fixed: usize,
    tokens_per_byte: f64,
}

impl Window {
    pub fn new(context: u64, fixed: usize) -> Self {
        Self { room: context - context / 4, fixed, tokens_per_byte: 0.3 }
    }

    /// About how many tokens a request with `messages` takes.
    pub fn tokens(&self, messages: &[Message]) -> u64 {
        (self.bytes(messages) as f64 * self.tokens_per_byte) as u64
    }

    /// Corrects the estimate with the server's own count of the tokens in `messages`.
    pub fn calibrate(&mut self, messages: &[Message], tokens: u64) {
        // The floor is for servers that leave cached or dropped tokens out of their count.
        self.tokens_per_byte = (tokens as f64 / self.bytes(messages) as f64).clamp(0.25, 1.0);
    }

    /// Shrinks the window after the server has refused `messages` as too long.
    pub fn overflowed(&mut self, messages: &[Message]) {
        self.room = self.room.min(self.tokens(messages) / 4 * 3);
    }

    /// The bytes that the messages of a request may take.
    pub fn room_for_messages(&self) -> usize {
        self.room_in_bytes().saturating_sub(self.fixed)
    }

    pub fn is_full(&self, messages: &[Message]) -> bool {
        self.tokens(messages) > self.room
    }

    /// Whether [`Window::fit`] would remove text from before the newest exchange.
    pub fn would_drop_old_text(&self, messages: &[Message]) -> bool {
        let mut old = messages[..newest_exchange(messages)].to_vec();
        let has_long_text = |message: &mut Message| {
            outputs(message).iter().any(|text| text.len() > MIN_TRIMMED_BYTES)
                || arguments(message).iter().any(|text| text.len() > MIN_TRIMMED_BYTES)
        };
        self.is_full(messages)
            && !self.can_cut_newest_alone(messages)
            && old.iter_mut().any(has_long_text)
    }

    /// Trims `messages` if they have outgrown the window, and says whether it did.
    ///
    /// If oversized results in the newest exchange are the cause, only those are cut. Otherwise the
    /// oldest tool output is dropped first, because the model hasn't read the newest results yet.
    pub fn fit(&self, messages: &mut [Message]) -> bool {
        let room = self.room_in_bytes();
        let before = self.bytes(messages);
        if before <= room {
            return false;
        }
        let keeps_old_text = self.can_cut_newest_alone(messages);
        let (old, new) = messages.split_at_mut(newest_exchange(messages));
        let mut size = before;
        if !keeps_old_text {
            size = drop_oldest(old.iter_mut().flat_map(outputs), size, room / 2);
            size = drop_oldest(old.iter_mut().flat_map(arguments), size, room / 4 * 3);
        }
        if size > room {
            let new: Vec<_> = new.iter_mut().flat_map(outputs).collect();
            let rest = size - new.iter().map(|output| output.len()).sum::<usize>();
            let share =
                (room.saturating_sub(rest) / 4 * 3 / new.len().max(1)).max(MIN_TRIMMED_BYTES);
            for output in new.into_iter().filter(|output| output.len() > share + MIN_TRIMMED_BYTES)
            {
                *output = cut_middle(output, share).into_owned();
            }
        }
        self.bytes(messages) < before
    }

    /// Whether the newest tool results still get a quarter of the window if all else stays whole.
    fn can_cut_newest_alone(&self, messages: &[Message]) -> bool {
        let newest = messages[newest_exchange(messages)..].iter().flat_map(Message::results);
        let rest = self.bytes(messages) - newest.map(|result| result.output.len()).sum::<usize>();
        rest <= self.room_in_bytes() / 4 * 3
    }

    fn room_in_bytes(&self) -> usize {
        (self.room as f64 / self.tokens_per_byte) as usize
    }

    fn bytes(&self, messages: &[Message]) -> usize {
        self.fixed + messages.iter().map(Message::size).sum::<usize>()
    }
}

/// Drops `texts` in order until `size` is down to `target`, and returns the new size.
fn drop_oldest<'a>(
    texts: impl Iterator<Item = &'a mut String>,
    mut size: usize,
    target: usize,
) -> usize {
    for text in texts.filter(|text| text.len() > MIN_TRIMMED_BYTES) {
        if size <= target {
            break;
        }
        size -= text.len() - TRIMMED.len();
        TRIMMED.clone_into(text);
    }
    size
}

fn outputs(message: &mut Message) -> Vec<&mut String> {
    let Message::Tools { results } = message else { return Vec::new() };
    results.iter_mut().map(|result| &mut result.output).collect()
}

/// The text that tools were given, such as the whole of a written file.
fn arguments(message: &mut Message) -> Vec<&mut String> {
    let Message::Assistant(assistant_message) = message else { return Vec::new() };
    let inputs = assistant_message.calls.iter_mut().filter_map(|call| call.input.as_object_mut());
    inputs
        .flat_map(|input| input.values_mut())
        .filter_map(|value| if let Value::String(text) = value { Some(text) } else { None })
        .collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::super::conversation::{AssistantMessage, ToolCall, ToolResult};
    use super::*;

    fn round(written: usize, read: usize) -> [Message; 2] {
        let id = "1".to_owned();
        let name = "Tool".to_owned();
        let input = json!({"content": "w".repeat(written)});
        let call = ToolCall { id: id.clone(), name: name.clone(), input, signature: None };
        let result =
            ToolResult { id, name, output: "r".repeat(read), failed: false, images: Vec::new() };
        [
            Message::Assistant(AssistantMessage {
                calls: vec![call],
                ..AssistantMessage::default()
            }),
            Message::Tools { results: vec![result] },
        ]
    }

    #[test]
    fn a_long_turn_is_trimmed_seldom_and_keeps_its_newest_round() {
        for (written, read) in [(0, 4000), (4000, 0)] {
            let window = Window::new(40_000, 1000);
            let mut messages = Vec::new();
            let mut trims = 0;
            for _ in 0..100 {
                messages.extend(round(written, read));
                trims += usize::from(window.fit(&mut messages));
                assert!(window.tokens(&messages) <= 30_000);
                assert!(messages.ends_with(&round(written, read)));
            }
            assert!((1..=12).contains(&trims), "{trims}");
        }
    }

    #[test]
    fn a_huge_newest_result_is_cut_and_older_ones_stay() {
        let window = Window::new(32_768, 8000);
        let mut messages = [round(0, 11_000), round(0, 100_000)].concat();
        assert!(!window.would_drop_old_text(&messages));
        assert!(window.fit(&mut messages));
        assert!(messages.starts_with(&round(0, 11_000)) && !window.is_full(&messages));
    }

    #[test]
    fn one_huge_result_keeps_its_ends() {
        let window = Window::new(4000, 1000);
        let mut messages = round(0, 100_000);
        assert!(window.fit(&mut messages));
        assert!((1500..=3000).contains(&window.tokens(&messages)));
    }

    #[test]
    fn what_people_said_is_never_trimmed() {
        let mut messages = [Message::User("x".repeat(100_000).into())];
        assert!(!Window::new(4000, 0).fit(&mut messages));
    }
}

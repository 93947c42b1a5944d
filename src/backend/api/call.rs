//! One model call, whatever the protocol.

use super::conversation::{Message, Said};
use super::models::Model;
use crate::backend::Link;
use crate::tools::Spec;
use crate::turn::{Activity, Usage};

pub struct Request<'a> {
    pub model: &'a Model,
    pub system: &'a str,
    pub tools: &'a [Spec],
    pub messages: &'a [Message],
}

/// A reply whose stream reached its end.
pub struct Completion {
    pub said: Said,
    pub stop: Stop,
    /// Not priced yet. `None` if the server counted nothing.
    pub tokens: Option<Usage>,
}

pub enum Stop {
    Finished,
    TokenLimit,
    /// By a content filter, with the API's word for it.
    Filtered(String),
    /// By trouble on the server's side, with the API's word for it.
    Failed(String),
}

/// Shows a reply as it arrives.
pub struct Progress<'a> {
    link: &'a Link,
    /// The bytes generated so far, which are paid for even if the reply never ends.
    pub generated: usize,
}

impl<'a> Progress<'a> {
    pub fn new(link: &'a Link) -> Self {
        Self { link, generated: 0 }
    }

    pub async fn text(&mut self, text: String) {
        self.show(text.len(), Activity::Text { text }).await;
    }

    pub async fn thought(&mut self, text: String) {
        self.show(text.len(), Activity::Thought { text }).await;
    }

    async fn show(&mut self, bytes: usize, activity: Activity) {
        if bytes > 0 {
            self.generated += bytes;
            self.link.show(activity).await;
        }
    }
}

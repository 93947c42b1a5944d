//! One model call, whatever the protocol.

use super::conversation::{Message, Said};
use super::models::Model;
use crate::tools::Spec;
use crate::turn::Usage;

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

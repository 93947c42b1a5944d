//! The choices in a request that a server may turn down, and what is sent instead when it does.
//!
//! No list says what each gateway, deployment and account accepts. A rejected request costs
//! nothing, so a turn begins with all that it wants and gives up only what the server names.

use super::endpoint::{ApiFamily, Endpoint};
use super::error::{CallError, Cause};
use super::model::Model;
use super::protocol::Protocol;
use crate::backend::error_class::{ErrorClass, mentions};

use crate::models::{self, Effort, Reasoning, Vendor};

/// The optional features that the requests of a turn ask for.
pub struct Options {
    pub protocol: Protocol,
    pub effort: Option<Effort>,
    /// Whether to ask for summaries of the model's reasoning.
    pub summaries: bool,
    /// Whether to mark where the prompt may be cached. Only Claude models need this.
    pub cache_marks: bool,
    /// Whether the other one of OpenAI's two protocols may still be tried.
    can_switch: bool,
}

impl Options {
    pub fn new(endpoint: &Endpoint, model: &Model, effort: Option<Effort>) -> Self {
        let vendor = models::vendor_of(&model.id);
        // OpenAI's reasoning models lose their reasoning between tool calls on Chat Completions, and
        // the newer ones refuse tools there. A gateway that names the vendor translates by itself.
        let prefers_responses = vendor == Some(Vendor::OpenAi)
            && !model.id.contains('/')
            && (model.reasoning != Reasoning::No || endpoint.is_vendor_hosted);
        let protocol = match endpoint.family {
            ApiFamily::Anthropic => Protocol::Anthropic,
            ApiFamily::Gemini => Protocol::Gemini,
            ApiFamily::Ollama => Protocol::Ollama,
            ApiFamily::OpenAi if endpoint.ends_in("/responses") => Protocol::Responses,
            ApiFamily::OpenAi if prefers_responses && !endpoint.ends_in("/chat/completions") => {
                Protocol::Responses
            }
            ApiFamily::OpenAi => Protocol::Chat,
        };
        Self {
            protocol,
            effort,
            summaries: match protocol {
                Protocol::Anthropic => model.reasoning == Reasoning::Adaptive,
                Protocol::Chat | Protocol::Responses | Protocol::Gemini | Protocol::Ollama => {
                    model.reasoning != Reasoning::No || effort.is_some()
                }
            },
            cache_marks: protocol == Protocol::Anthropic || vendor == Some(Vendor::Anthropic),
            can_switch: !endpoint.ends_in("/responses"),
        }
    }

    /// Changes the choice that an error objects to. Returns false if it objects to none.
    pub fn adapt(&mut self, error: &CallError) -> bool {
        let says = mentions(&error.detail);
        let is_rejected = error.cause == Cause::Reported(ErrorClass::Rejected);
        let is_missing = error.cause == Cause::Reported(ErrorClass::NotFound);
        match self.protocol {
            Protocol::Chat if self.can_switch && says(&["/responses", "responses api"]) => {
                self.protocol = Protocol::Responses;
                self.can_switch = false;
            }
            Protocol::Responses if self.can_switch && is_missing => {
                self.protocol = Protocol::Chat;
                self.can_switch = false;
            }
            // The protocol may be switched after other errors too, but the options below only
            // change if the server rejected the request.
            _ if !is_rejected => return false,
            _ if self.cache_marks && says(&["cache_control"]) => self.cache_marks = false,
            // OpenAI gives summaries only to verified organizations.
            _ if self.summaries && says(&["summar", "adaptive", "display", "include_thoughts"]) => {
                self.summaries = false;
            }
            _ if self.effort.is_some() && says(EFFORT_WORDS) => {
                self.effort = self.effort.and_then(|effort| effort.and_lower().nth(1));
            }
            _ => return false,
        }
        true
    }
}

/// What the protocols call the setting for effort, in their errors.
const EFFORT_WORDS: &[&str] = &[
    "effort",
    "output_config",
    "thinking_level",
    "thinking level",
    "think value",
    "support thinking",
    "is not supported with the '",
];

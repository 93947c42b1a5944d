//! The WebFetch tool, and its conversion of web pages to text.

pub(super) mod fetch;
pub(super) mod html;

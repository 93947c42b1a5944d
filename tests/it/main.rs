//! Every integration test, in one binary: each extra one would cost a full link.

#![allow(clippy::unwrap_used)]

mod support;

mod backends;
mod catalog;
mod replies;
mod tools;
mod workspace;

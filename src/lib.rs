//! A debugger for teams of AI coding agents. `docs/architecture.md` has the map of the code.

pub mod backend;
pub mod catalog;
pub mod cli;
pub mod engine;
pub mod environment;
pub mod hub;
pub mod paths;
pub mod reply;
pub mod rules;
pub mod sandbox;
pub mod store;
pub mod text;
pub mod tools;
pub mod tui;
pub mod turn;
pub mod workspace;

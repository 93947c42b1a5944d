//! A debugger for teams of AI coding agents. `docs/architecture.md` has the map of the code.

pub mod backend;
pub mod cli;
pub mod config;
pub mod engine;
pub mod environment;
pub mod executor;
pub mod hub;
pub mod markdown;
pub mod models;
pub mod paths;
pub mod permissions;
pub mod project;
pub mod prompt;
pub mod protocol;
pub mod report;
pub mod sandbox;
pub mod schema;
pub mod setup;
pub mod store;
pub mod template;
pub mod text;
pub mod tools;
pub mod tui;
pub mod turn;
pub mod watch;
pub mod workspace;

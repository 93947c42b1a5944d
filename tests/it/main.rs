//! Every integration test, in one binary: each extra one would cost a full link.

#![allow(clippy::unwrap_used)]

mod support;

mod app;
mod backends;
mod catalog;
mod engine;
mod eval;
mod forge;
mod layers;
mod memory;
mod network;
mod programs;
mod record;
mod replies;
mod review;
mod runs;
#[cfg(target_os = "linux")]
mod sandbox;
mod ship;
mod teams;
mod tools;
mod views;
mod workspace;

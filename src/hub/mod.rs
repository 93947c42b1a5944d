//! The owner of a run: feeds the engine, stores what it emits, and then carries out its effects.
//!
//! A hub runs on a thread of its own, because the journal blocks, and its attempts run as tokio
//! tasks. A front end holds a [`Client`], and does nothing but send commands and receive updates.
//! The thread is in the front end's process, or in a [`background`] one; other clients reach it
//! over a socket.

mod auto;
pub mod background;
mod detach;
mod driver;
mod dry_run;
mod in_process;
mod ipc;
mod launch;
mod observers;
mod reclaim;
mod team_choice;

pub use auto::pick_team;
pub use detach::{ask_json, hazards};
pub use dry_run::rehearse;
pub use in_process::{borrow, open, patiently, start};
pub use ipc::client::{Client, Update};
pub use ipc::wire::ClientRole;
pub use launch::{NewRun, Task};
pub use reclaim::recorded_commands;
pub use team_choice::AUTO;

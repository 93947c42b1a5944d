//! The hub owns a live run: it feeds the engine, stores the events that the engine emits, carries
//! out the effects, and serves clients.
//!
//! A hub runs on its own thread, because writing the journal blocks, and its attempts run as tokio
//! tasks. The thread is either in the front end's process or in a [`background`] process. A front
//! end holds a [`Client`], through which it sends commands and receives updates over a Unix socket.
//!
//! The hub promises that an event is on disk before its effects start and before any client sees
//! it, and that only one hub has a run at a time. A client that connects from elsewhere must
//! present the operator token.
//!
//! It publishes its run's progress for boards, and holds the run back while `limits.runs` other runs
//! are working.
//!
//! The hub of a [`remote`] run is on a host. On this machine, a mirror stands in for it.
//!
//! The hub never plans a step, which is the engine's job, and never draws. It never waits for a
//! client either: one that falls behind reads what it missed from the journal.

mod auto;
pub mod background;
mod detach;
mod driver;
mod dry_run;
mod in_process;
mod ipc;
mod launch;
mod new_run;
mod observers;
mod queue;
mod reclaim;
pub mod remote;
mod run_setup;
mod take_over;
mod team_choice;

pub use auto::pick_team;
pub use detach::{ask_json, detach_warnings};
pub use dry_run::dry_run_prompts;
pub use in_process::{open, open_exclusive, retry_while_locked, start};
pub use ipc::client::Client;
pub use ipc::wire::ClientRole;
pub use ipc::wire::{LinkState, Update};
pub use new_run::{NewRun, Task};
pub use queue::restart_lost_processes;
pub use reclaim::recorded_commands;
pub use take_over::{Takeover, TakeoverTool};
pub use team_choice::AUTO;

//! How clients and a hub talk: lines of JSON over a Unix socket, also within one process.

pub(super) mod client;
pub(super) mod first_client;
pub(super) mod server;
pub(super) mod socket;
pub(super) mod token;
pub(super) mod wire;

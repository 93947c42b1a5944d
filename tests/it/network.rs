//! The sandbox's proxy, with real sockets.
//!
//! No test reaches another machine. The user's proxy is a server on the loopback that answers for
//! every outside host, and the name service is a table.

mod asks;
mod fixture;
mod proxy;
mod registries;
mod upstream;

//! One conformance suite for the real agent programs and the built-in agent, through the binary.

mod conformance;
mod differential;
mod particulars;
pub mod rig;

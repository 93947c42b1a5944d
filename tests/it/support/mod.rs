//! What the tests share.

pub mod model;
pub mod sandbox;
pub mod terminal;

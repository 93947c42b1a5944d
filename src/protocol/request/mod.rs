//! Delegation requests: reading one as it was written, and ordering its entries.

pub(super) mod order;
pub(super) mod raw;

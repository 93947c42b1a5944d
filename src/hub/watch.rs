//! Tells when the shared folders change.

//! The private repository, against real git.

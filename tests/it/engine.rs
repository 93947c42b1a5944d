//! The engine, on a pretend clock.

//! The app, in a real pseudo-terminal.

//! One suite that every backend must pass, the real agent programs among them.

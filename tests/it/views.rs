//! Each view, drawn at several sizes.

//! Whole runs of the real binary, against a model on loopback.

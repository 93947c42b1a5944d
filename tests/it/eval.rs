//! `eval`: mining tasks, sealed attempts, and the report.

pub mod attempts;
mod mining;
mod report;

//! The app: folds events into views, and turns keys into commands. Never touches a backend or git.

pub mod view;

//! Compares an agent program's version with those that are known to work.

use std::fmt;

use super::AgentProgram;
use crate::backend::TurnContext;
use crate::config::{BackendKind, Profile};
use crate::turn::Failure;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Version([u32; 3]);

struct Supported {
    /// An older version lacks something that every turn needs.
    oldest: Version,
    /// The version that the tests run.
    tested: Version,
}

impl Version {
    /// The first `MAJOR.MINOR.PATCH` in a text.
    pub fn find(text: &str) -> Option<Self> {
        text.split(|c: char| !c.is_ascii_digit() && c != '.').find_map(|word| {
            let numbers: Option<Vec<u32>> = word.split('.').map(|it| it.parse().ok()).collect();
            // A build from source calls itself 0.0.0.
            numbers?.try_into().ok().filter(|numbers| *numbers != [0; 3]).map(Self)
        })
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [major, minor, patch] = self.0;
        write!(f, "{major}.{minor}.{patch}")
    }
}

impl AgentProgram {
    /// Refuses a version that can't work, and says once in a run that one is older than those tested.
    /// `ask` gives the text in which the program names its version.
    pub(super) async fn check_version(
        &self,
        ask: impl Future<Output = String>,
        link: &TurnContext,
    ) -> Result<(), Failure> {
        let is_first = !self.version.initialized();
        let found = *self.version.get_or_init(async || Version::find(&ask.await)).await;
        let (Some(found), Some(Supported { oldest, tested })) = (found, self.supported()) else {
            return Ok(());
        };
        let program = &self.label.program;
        if found < oldest {
            return Err(Failure::Setup(format!(
                "`{program}` is too old: it is version {found}, and {oldest} or later is needed; update it"
            )));
        }
        if found < tested && is_first {
            let text = format!(
                "`{program}` {found} is older than the tested {tested}; update it if it fails"
            );
            link.notice(text).await;
        }
        Ok(())
    }

    /// The program's name for `doctor`, with its version if that is known.
    pub(super) fn with_version(&self, name: &str) -> String {
        match (self.version.get().copied().flatten(), self.supported()) {
            (Some(found), Some(Supported { tested, .. })) if found < tested => {
                format!("{name} {found}, which is older than the tested {tested},")
            }
            (Some(found), _) => format!("{name} {found}"),
            (None, _) => name.to_owned(),
        }
    }

    fn supported(&self) -> Option<Supported> {
        let (oldest, tested) = match (self.config.kind, self.config.profile) {
            (BackendKind::Claude, _) => ([2, 1, 273], [2, 1, 358]),
            (BackendKind::Codex, _) => ([0, 0, 1], [0, 177, 4]),
            (_, Some(Profile::GeminiCli)) => ([0, 0, 1], [0, 72, 0]),
            (_, Some(Profile::Opencode)) => ([0, 0, 1], [1, 19, 5]),
            _ => return None,
        };
        Some(Supported { oldest: Version(oldest), tested: Version(tested) })
    }
}

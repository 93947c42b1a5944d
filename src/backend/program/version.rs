//! Compares an agent program's version with those that are known to work.

use std::fmt;

use super::AgentProgram;
use crate::backend::TurnContext;

use crate::turn::Failure;

/// A program's major, minor and patch version.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Version(pub [u32; 3]);

/// The versions of a program that are known to work.
pub(super) struct SupportedVersions {
    /// An older version lacks something that every turn needs.
    pub oldest: Version,
    /// The version that the tests run.
    pub tested: Version,
}

impl Version {
    /// The first `MAJOR.MINOR.PATCH` in a text.
    pub fn find(text: &str) -> Option<Self> {
        text.split(|c: char| !c.is_ascii_digit() && c != '.').find_map(|word| {
            let numbers: Option<Vec<u32>> =
                word.split('.').map(|number| number.parse().ok()).collect();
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
        ctx: &TurnContext,
    ) -> Result<(), Failure> {
        let is_first = !self.version.initialized();
        let found = *self.version.get_or_init(async || Version::find(&ask.await)).await;
        let (Some(found), Some(SupportedVersions { oldest, tested })) =
            (found, self.driver.supported_versions())
        else {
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
            ctx.notice(text).await;
        }
        Ok(())
    }

    /// The program's name for `doctor`, with its version if that is known.
    pub(super) fn with_version(&self, name: &str) -> String {
        match (self.version.get().copied().flatten(), self.driver.supported_versions()) {
            (Some(found), Some(SupportedVersions { tested, .. })) if found < tested => {
                format!("{name} {found}, which is older than the tested {tested},")
            }
            (Some(found), _) => format!("{name} {found}"),
            (None, _) => name.to_owned(),
        }
    }
}

//! The built-in tools, by name.

/// A built-in tool.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Tool {
    Read,
    Write,
    Edit,
    Glob,
    Grep,
    Bash,
    WebFetch,
    Skill,
    Memory,
}

impl Tool {
    pub const ALL: [Self; 9] = [
        Self::Read,
        Self::Write,
        Self::Edit,
        Self::Glob,
        Self::Grep,
        Self::Bash,
        Self::WebFetch,
        Self::Skill,
        Self::Memory,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Read => "Read",
            Self::Write => "Write",
            Self::Edit => "Edit",
            Self::Glob => "Glob",
            Self::Grep => "Grep",
            Self::Bash => "Bash",
            Self::WebFetch => "WebFetch",
            Self::Skill => "Skill",
            Self::Memory => "Memory",
        }
    }

    /// The tool that a tool list or a rule means. Older files still use two retired names.
    pub fn from_name(name: &str) -> Option<Self> {
        match name {
            "LS" => Some(Self::Glob),
            "MultiEdit" => Some(Self::Edit),
            _ => Self::ALL.into_iter().find(|tool| tool.name() == name),
        }
    }
}

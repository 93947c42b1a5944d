//! Translates a policy into Seatbelt's language, in which a later rule outranks an earlier one.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fmt::Write as _;

use crate::sandbox::policy::{FilePolicy, PathView};

/// What every command may do. The services are those that look up users, check certificates, watch
/// files and log. The keychain and the services that start programs are not among them.
const BASE: &str = r#"(version 1)
(deny default)
(allow process-exec process-fork)
(allow signal process-info* (target same-sandbox))
(allow sysctl-read)
(deny sysctl-read (sysctl-name-prefix "kern.procargs"))
(allow ipc-posix-sem ipc-posix-shm pseudo-tty user-preference-read)
(allow iokit-open (iokit-registry-entry-class "RootDomainUserClient"))
(allow mach-lookup
  (global-name "com.apple.FSEvents")
  (global-name "com.apple.PowerManagement.control")
  (global-name "com.apple.SystemConfiguration.configd")
  (global-name "com.apple.bsd.dirhelper")
  (global-name "com.apple.logd")
  (global-name "com.apple.system.logger")
  (global-name "com.apple.system.notification_center")
  (global-name "com.apple.system.opendirectoryd.libinfo")
  (global-name "com.apple.system.opendirectoryd.membership")
  (global-name "com.apple.trustd.agent"))
(allow system-socket)
(allow file-read*)
"#;

/// The rules for devices. They come after the rules for paths, which hide the rest of `/dev`. A
/// command may use only the terminals that it has opened itself.
const DEVICES: &str = r#"(allow file-read* file-write* (subpath "/dev/fd") (literal "/dev/dtracehelper"))
(allow file-ioctl (literal "/dev/ptmx") (literal "/dev/tty") (literal "/dev/dtracehelper"))
(allow file-read* file-write* file-ioctl
  (require-all (regex #"^/dev/ttys[0-9]+") (extension "com.apple.sandbox.pty")))
"#;

const LOOPBACK: &str = r#"(allow network-bind network-inbound (local ip "*:*"))
(allow network-outbound (remote ip "localhost:*"))
"#;

const OPEN_NETWORK: &str = r#"(allow network-bind network-inbound (local ip "*:*"))
(allow network-outbound (remote ip "*:*") (literal "/private/var/run/mDNSResponder"))
"#;

/// A Seatbelt profile, as `sandbox-exec` takes it.
pub struct Profile {
    pub text: String,
    /// `NAME=PATH` for each path. The text only names them, so no path can change its meaning.
    pub parameters: Vec<OsString>,
}

impl Profile {
    /// Builds the profile. With `refused_ports`, a command reaches only the other ports of this
    /// machine. Without them, it has the whole network.
    pub fn new(files: &FilePolicy, refused_ports: Option<&BTreeSet<u16>>) -> Self {
        let mut text = BASE.to_owned();
        let mut parameters = Vec::new();
        for (path, view) in files.entries() {
            let name = format!("PATH_{}", parameters.len());
            let below = format!("(subpath (param \"{name}\"))");
            let sockets = format!("network-bind network-outbound {below}");
            let _ = match view {
                // Names and times stay readable, because programs look at each folder on a path.
                PathView::Hidden | PathView::Replaced { .. } => writeln!(
                    text,
                    "(deny file-read-data file-read-xattr file-write* {below}) (deny {sockets})"
                ),
                PathView::ReadOnly => writeln!(
                    text,
                    "(allow file-read-data file-read-xattr {below}) (deny file-write* {below}) (deny {sockets})"
                ),
                // The folder itself can't be renamed, as if it were a mount point.
                PathView::Writable => writeln!(
                    text,
                    "(allow file-read-data file-read-xattr file-write* {below}) (allow {sockets}) \
                     (deny file-write-unlink (literal (param \"{name}\")))"
                ),
                PathView::Link(_) => continue,
            };
            let mut parameter = OsString::from(format!("{name}="));
            parameter.push(path);
            parameters.push(parameter);
        }
        text += DEVICES;
        text += if refused_ports.is_some() { LOOPBACK } else { OPEN_NETWORK };
        for port in refused_ports.into_iter().flatten() {
            let _ = writeln!(text, "(deny network-outbound (remote ip \"localhost:{port}\"))");
        }
        Self { text, parameters }
    }
}

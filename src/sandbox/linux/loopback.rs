//! The loopback interface of a command's own network, and the hub's sockets on it.

use std::collections::BTreeSet;
use std::fs::File;
use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, TcpListener};
use std::os::fd::{AsRawFd as _, OwnedFd};
use std::sync::atomic::{AtomicU16, Ordering};

use rustix::net::{AddressFamily, RecvFlags, SocketFlags, SocketType, ipproto, recv, socket_with};

use super::{check_return_value, error_context};

/// Enough of a packet to hold its IP header and its TCP header.
const HEADER_BYTES: usize = 128;

/// The proxy's port in a new network namespace. It lies above the ports that the kernel hands out,
/// and no common server uses it.
pub const PROXY_PORT: u16 = 63128;

/// The network namespace of a background command. This value keeps it alive, so that later commands
/// can join it.
#[derive(Debug)]
pub struct SharedNetwork {
    /// The user namespace and the network namespace.
    namespaces: [OwnedFd; 2],
    /// How many commands have joined.
    commands: AtomicU16,
}

impl SharedNetwork {
    pub(super) fn new(namespaces: [OwnedFd; 2]) -> Self {
        Self { namespaces, commands: AtomicU16::new(0) }
    }

    pub(super) fn namespaces(&self) -> io::Result<[OwnedFd; 2]> {
        Ok([self.namespaces[0].try_clone()?, self.namespaces[1].try_clone()?])
    }

    /// Picks the proxy port for a joining command. Each command has its own proxy, so that the hub
    /// knows whose request it blocks.
    pub(super) fn next_proxy_port(&self) -> u16 {
        PROXY_PORT + 1 + self.commands.fetch_add(1, Ordering::Relaxed) % (u16::MAX - PROXY_PORT)
    }
}

/// Brings the interface up. Returns the namespaces for [`SharedNetwork`], the socket for
/// [`RefusedPorts`], the proxy's listener, and then the listeners for `local_ports`.
pub fn open(proxy_port: u16, local_ports: &[u16]) -> io::Result<Vec<OwnedFd>> {
    let namespace = |kind| File::open(format!("/proc/self/ns/{kind}")).map(OwnedFd::from);
    let resets = watch_resets().map_err(error_context("watch the command's network"))?;
    bring_up(&resets).map_err(error_context("set up the command's network"))?;
    let listen = |port| TcpListener::bind((Ipv4Addr::LOCALHOST, port)).map(OwnedFd::from);
    let mut sockets = vec![namespace("user")?, namespace("net")?, resets, listen(proxy_port)?];
    for &port in local_ports {
        sockets.push(listen(port).map_err(error_context(format!("forward port {port}")))?);
        // The system may have no IPv6.
        sockets.extend(TcpListener::bind((Ipv6Addr::LOCALHOST, port)).map(OwnedFd::from));
    }
    Ok(sockets)
}

/// Brings the loopback interface up. `socket` may be any socket in the namespace.
#[allow(unsafe_code)]
fn bring_up(socket: &OwnedFd) -> io::Result<()> {
    // SAFETY: all zeroes are a valid request, which holds only integers.
    let mut request: libc::ifreq = unsafe { std::mem::zeroed() };
    request.ifr_name[..2].copy_from_slice(&b"lo".map(|byte| byte as libc::c_char));
    request.ifr_ifru.ifru_flags = libc::IFF_UP as libc::c_short;
    // SAFETY: the request is of the type that this operation reads, and outlives the call.
    check_return_value(unsafe {
        libc::ioctl(socket.as_raw_fd(), libc::SIOCSIFFLAGS as _, &raw const request)
    })
}

/// A raw socket that gets a copy of each TCP packet which refuses a connection.
fn watch_resets() -> io::Result<OwnedFd> {
    use libc::{BPF_B, BPF_IND, BPF_JEQ, BPF_JMP, BPF_K, BPF_LD, BPF_LDX, BPF_MSH, BPF_RET};
    /// The position of the byte of flags in a TCP header.
    const FLAGS_OFFSET: u32 = 13;
    const RESET_AND_ACKNOWLEDGE: u32 = 0x14;

    let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
    let socket = socket_with(AddressFamily::INET, SocketType::RAW, flags, Some(ipproto::TCP))?;
    let step = |code: u32, k, skip_if_false| libc::sock_filter {
        code: code as u16,
        jt: 0,
        jf: skip_if_false,
        k,
    };
    let mut steps = [
        // Take the length of the IP header, and load the TCP flags that come after it.
        step(BPF_LDX | BPF_B | BPF_MSH, 0, 0),
        step(BPF_LD | BPF_B | BPF_IND, FLAGS_OFFSET, 0),
        step(BPF_JMP | BPF_JEQ | BPF_K, RESET_AND_ACKNOWLEDGE, 1),
        step(BPF_RET | BPF_K, u32::MAX, 0),
        step(BPF_RET | BPF_K, 0, 0),
    ];
    let filter = libc::sock_fprog { len: steps.len() as u16, filter: steps.as_mut_ptr() };
    let value = (&raw const filter).cast();
    let size = size_of_val(&filter) as libc::socklen_t;
    // SAFETY: the filter and its steps outlive the call, and `size` is the size of the filter.
    #[allow(unsafe_code)]
    check_return_value(unsafe {
        libc::setsockopt(socket.as_raw_fd(), libc::SOL_SOCKET, libc::SO_ATTACH_FILTER, value, size)
    })?;
    Ok(socket)
}

/// Records the ports of its own loopback on which a command's connections were refused. Many
/// programs only print "Connection refused", which doesn't tell the operator which port to open.
#[derive(Debug)]
pub struct RefusedPorts(OwnedFd);

impl RefusedPorts {
    pub(super) fn new(socket: OwnedFd) -> Self {
        Self(socket)
    }

    pub fn collect(self) -> BTreeSet<u16> {
        let (mut ports, mut packet) = (BTreeSet::new(), [0; HEADER_BYTES]);
        while recv(&self.0, &mut packet, RecvFlags::DONTWAIT).is_ok() {
            // The low four bits of an IPv4 header give its length in words of four bytes.
            let ip_header_bytes = usize::from(packet[0] & 0x0f) * 4;
            let tcp = &packet[ip_header_bytes..];
            let source_port = u16::from_be_bytes([tcp[0], tcp[1]]);
            let sequence_number = &tcp[4..8];
            // A reset with a sequence number ends a connection that had been accepted.
            if sequence_number == [0; 4] {
                ports.insert(source_port);
            }
        }
        ports
    }
}

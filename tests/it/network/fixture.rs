//! A project with a network, the servers around it, and a client for its proxy.

use std::collections::BTreeMap;
use std::net::{Ipv4Addr, TcpListener};
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::{fs, io};

use harness_tui::config::{Config, Locations};
use harness_tui::permissions::Rules;
use harness_tui::sandbox::Privilege;
use harness_tui::sandbox::network::{
    AttemptNetwork, CommandProxy, PermissionCallback, RunNetwork, UserEnvironment,
};
use harness_tui::turn::{PermissionDecision, PermissionRequest};
use tempfile::TempDir;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::sync::{mpsc, oneshot};

/// The one name that the name service knows. It leads to this machine.
pub const LOCAL_NAME: &str = "local.example.test";

/// A project and a home folder, with a mock proxy of the user's and a mock name service.
pub struct Fixture {
    root: TempDir,
    pub config: Config,
    pub variables: BTreeMap<String, String>,
    /// The user's proxy.
    pub user_proxy: Server,
    /// The names that have been looked up.
    pub lookups: Arc<Mutex<Vec<String>>>,
}

impl Fixture {
    pub fn new() -> Self {
        let outside = Server::start();
        let url = format!("http://me:secret@127.0.0.1:{}", outside.port);
        let fixture = Self {
            root: TempDir::new().unwrap(),
            config: Config::default(),
            variables: [("ALL_PROXY".to_owned(), url)].into(),
            user_proxy: outside,
            lookups: Arc::default(),
        };
        fs::create_dir(fixture.path("project")).unwrap();
        fixture
    }

    pub fn allowing(hosts: &[&str]) -> Self {
        let mut fixture = Self::new();
        fixture.config.sandbox.hosts = hosts.iter().map(|host| (*host).to_owned()).collect();
        fixture
    }

    pub fn path(&self, path: &str) -> PathBuf {
        self.root.path().canonicalize().unwrap().join(path)
    }

    pub fn write(&self, path: &str, text: &str) {
        fs::create_dir_all(self.path(path).parent().unwrap()).unwrap();
        fs::write(self.path(path), text).unwrap();
    }

    pub fn set(&mut self, name: &str, value: &str) {
        self.variables.insert(name.into(), value.into());
    }

    pub fn network(&self) -> Arc<RunNetwork> {
        self.network_of("project", Arc::new(Rules::new(&self.config.permissions).unwrap()))
    }

    pub fn network_of(&self, project: &str, rules: Arc<Rules>) -> Arc<RunNetwork> {
        let [project, home, config, state] =
            [project, "home", "config", "state"].map(|name| self.path(name));
        let lookups = self.lookups.clone();
        let user_env = UserEnvironment {
            variables: self.variables.clone(),
            resolver: Arc::new(move |name| {
                let found = (name == LOCAL_NAME).then(|| vec![Ipv4Addr::LOCALHOST.into()]);
                lookups.lock().unwrap().push(name);
                Box::pin(async { found.ok_or(io::ErrorKind::NotFound.into()) })
            }),
        };
        let locations = Locations { claude_config: None, project, home, config, state };
        let contacted = self.path("state/hosts");
        Arc::new(RunNetwork::with_environment(user_env, &locations, &self.config, rules, contacted))
    }

    /// A command of a new run, in which nobody answers asks.
    pub fn command(&self, privilege: Privilege) -> Command {
        Command::start(&self.network().for_attempt(None), privilege)
    }
}

pub fn listener() -> (TcpListener, u16) {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
    let port = listener.local_addr().unwrap().port();
    (listener, port)
}

/// Answers a request with `hello`. After a `CONNECT`, it echoes what it gets.
pub struct Server {
    pub port: u16,
    heads: Arc<Mutex<Vec<String>>>,
}

impl Server {
    pub fn start() -> Self {
        let (listener, port) = listener();
        let heads = Arc::<Mutex<Vec<String>>>::default();
        listener.set_nonblocking(true).unwrap();
        let listener = tokio::net::TcpListener::from_std(listener).unwrap();
        let seen = heads.clone();
        tokio::spawn(async move {
            while let Ok((mut stream, _)) = listener.accept().await {
                let seen = seen.clone();
                tokio::spawn(async move {
                    let head = read_head(&mut stream).await;
                    let is_tunnel = head.starts_with("CONNECT");
                    seen.lock().unwrap().push(head);
                    if !is_tunnel {
                        let response = "HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\nhello";
                        return stream.write_all(response.as_bytes()).await;
                    }
                    stream.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await?;
                    let (mut from, mut to) = stream.split();
                    tokio::io::copy(&mut from, &mut to).await.map(drop)
                });
            }
        });
        Self { port, heads }
    }

    /// The heads of the requests so far, in lower case.
    pub fn heads(&self) -> Vec<String> {
        self.heads.lock().unwrap().iter().map(|head| head.to_lowercase()).collect()
    }
}

/// Reads up to the empty line, or the end of the stream.
pub async fn read_head(stream: &mut TcpStream) -> String {
    let mut head = Vec::new();
    while !head.ends_with(b"\r\n\r\n")
        && let Ok(byte) = stream.read_u8().await
    {
        head.push(byte);
    }
    String::from_utf8(head).unwrap()
}

/// The status and the body of the next response. The status is 0 if the stream has ended.
pub async fn read_response(stream: &mut TcpStream) -> (u16, String) {
    let head = read_head(stream).await.to_lowercase();
    let length = head.lines().find_map(|line| line.strip_prefix("content-length: "));
    let mut body = vec![0; length.map_or(0, |length| length.parse().unwrap())];
    stream.read_exact(&mut body).await.unwrap();
    let status = head.split(' ').nth(1).map_or(0, |status| status.parse().unwrap());
    (status, String::from_utf8(body).unwrap())
}

/// Stands in for a sandboxed command.
pub struct Command {
    pub port: u16,
    pub proxy: CommandProxy,
}

impl Command {
    pub fn start(attempt: &AttemptNetwork, privilege: Privilege) -> Self {
        let (proxy, port) = listener();
        Self { port, proxy: attempt.serve(privilege, proxy, Vec::new()).unwrap() }
    }

    pub async fn send(&self, bytes: impl AsRef<[u8]>) -> TcpStream {
        let mut stream = TcpStream::connect((Ipv4Addr::LOCALHOST, self.port)).await.unwrap();
        // The proxy may refuse a request before all of it has been sent.
        let _ = stream.write_all(bytes.as_ref()).await;
        stream
    }

    pub async fn open_tunnel(&self, authority: &str) -> TcpStream {
        self.send(format!("CONNECT {authority} HTTP/1.1\r\nHost: {authority}\r\n\r\n")).await
    }

    pub async fn get(&self, url: &str) -> (u16, String) {
        read_response(&mut self.send(format!("GET {url} HTTP/1.1\r\n\r\n")).await).await
    }

    /// Whether a tunnel to the host is granted, on port 443 unless it has another.
    pub async fn reaches(&self, host: &str) -> bool {
        let authority = if host.contains(':') { host.to_owned() } else { format!("{host}:443") };
        let (status, text) = read_response(&mut self.open_tunnel(&authority).await).await;
        assert!(matches!(status, 200 | 403), "{host}: {status} {text}");
        status == 200
    }
}

pub type Asks = mpsc::UnboundedReceiver<(PermissionRequest, oneshot::Sender<PermissionDecision>)>;

/// Returns a callback that asks for permission, and the channel on which the test receives its
/// asks.
pub fn operator() -> (Option<PermissionCallback>, Asks) {
    let (sender, asks) = mpsc::unbounded_channel();
    let ask_operator: PermissionCallback = Arc::new(move |permission| {
        let (answer, verdict) = oneshot::channel();
        sender.send((permission, answer)).unwrap();
        Box::pin(async { verdict.await.unwrap() })
    });
    (Some(ask_operator), asks)
}

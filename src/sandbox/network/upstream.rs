//! Makes the outgoing connection: directly, or through the proxy that the user has set.

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::sync::{Arc, Mutex};
use std::time::Duration;
use std::{fmt, io};

use futures::stream::{FuturesUnordered, StreamExt};
use http_body_util::Empty;
use hyper::body::Bytes;
use hyper::header::{HOST, HeaderValue, PROXY_AUTHORIZATION};
use hyper::{Request, Uri};
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::connect::proxy::{SocksV4, SocksV5};
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use hyper_util::rt::TokioIo;
use rustls_platform_verifier::ConfigVerifierExt;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsConnector;
use tokio_rustls::rustls::ClientConfig;
use tower_service::Service;

use super::destination::Destination;
use super::{Resolver, UserEnvironment, lock};

/// The port of a SOCKS proxy whose address names none.
const DEFAULT_SOCKS_PORT: u16 = 1080;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);
/// How long a name lookup may take if the user has a proxy. Behind one, the local name service may
/// never answer for outside names.
const PROXIED_LOOKUP_TIMEOUT: Duration = Duration::from_secs(3);
/// How long an address has before the next one is tried beside it, as in RFC 8305.
const NEXT_ADDRESS_DELAY: Duration = Duration::from_millis(250);

/// A byte stream in both directions, such as a TCP or TLS connection.
pub trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

/// What a command wants a connection for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Protocol {
    /// Any bytes, after a `CONNECT` request.
    Tunnel,
    /// One plain HTTP request.
    Http,
}

/// An outgoing connection that the proxy has made for a command.
pub struct Connection {
    pub stream: Box<dyn Stream>,
    pub peer: Peer,
}

/// Who reads what is written to a [`Connection`].
pub enum Peer {
    Destination,
    /// The user's HTTP proxy, which needs a request's whole URL, and perhaps these credentials.
    Proxy(Option<HeaderValue>),
}

/// The user's proxy settings and name service.
pub struct Upstream {
    proxies: Matcher,
    resolver: Resolver,
    /// The names whose lookup timed out, and which are left to the proxy from then on.
    slow_names: Mutex<BTreeSet<String>>,
}

/// The resolved addresses of a destination, and the user's proxy to reach it through, if any.
pub struct Route {
    /// The addresses are empty only if the user's proxy is left to resolve the name.
    pub addresses: Vec<IpAddr>,
    proxy: Option<Intercept>,
}

impl Upstream {
    /// Reads the user's proxy settings. `fallback` gives the URL of the proxy to use if no variable
    /// names one.
    pub fn new(user_env: &UserEnvironment, fallback: impl FnOnce() -> Option<String>) -> Self {
        let setting = |name: &str| {
            let value = user_env.variable(name).or_else(|| user_env.variable(&name.to_uppercase()));
            value.unwrap_or_default().to_owned()
        };
        let [mut all, http, https] = ["all_proxy", "http_proxy", "https_proxy"].map(setting);
        if all.is_empty() && http.is_empty() && https.is_empty() {
            all = fallback().unwrap_or_default();
        }
        let proxies = Matcher::builder()
            .all(all)
            .http(http)
            .https(https)
            .no(setting("no_proxy"))
            .build_lossy();
        Self { proxies, resolver: user_env.resolver.clone(), slow_names: Mutex::default() }
    }

    /// Finds the route to a destination. The name is looked up even if the user's proxy will do so
    /// again, to find out whether it leads to this machine.
    pub async fn route(&self, to: &Destination, protocol: Protocol) -> io::Result<Route> {
        let scheme = if protocol == Protocol::Http { "http" } else { "https" };
        let proxy = self.proxies.intercept(&uri(scheme, to)?);
        let lookup = || (self.resolver)(to.host.clone());
        let addresses = match to.known_addresses() {
            Some(addresses) => addresses,
            None if proxy.is_none() => lookup().await?,
            None if lock(&self.slow_names).contains(&to.host) => Vec::new(),
            None => match timeout(PROXIED_LOOKUP_TIMEOUT, lookup()).await {
                Ok(found) => found.unwrap_or_default(),
                Err(_) => {
                    lock(&self.slow_names).insert(to.host.clone());
                    Vec::new()
                }
            },
        };
        Ok(Route { addresses, proxy })
    }
}

impl fmt::Debug for Upstream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Upstream").finish_non_exhaustive()
    }
}

impl Route {
    pub fn without_proxy(self) -> Self {
        Self { proxy: None, ..self }
    }

    pub async fn connect(self, to: &Destination, protocol: Protocol) -> io::Result<Connection> {
        let connect = async {
            let Some(proxy) = &self.proxy else {
                let stream = Box::new(connect_to_any(&self.addresses, to.port).await?);
                return Ok(Connection { stream, peer: Peer::Destination });
            };
            self.connect_through(proxy, to, protocol).await.map_err(|error| {
                io::Error::other(format!("the user's proxy {} failed: {error}", proxy.uri()))
            })
        };
        timeout(CONNECT_TIMEOUT, connect).await?
    }

    async fn connect_through(
        &self,
        proxy: &Intercept,
        to: &Destination,
        protocol: Protocol,
    ) -> io::Result<Connection> {
        let stream = match proxy.uri().scheme_str() {
            // These two schemes mean that the client looks up the name.
            Some("socks4" | "socks5") if !self.addresses.is_empty() => {
                let address = self.addresses.iter().min_by_key(|address| address.is_ipv6());
                let resolved = address.map(|address| Destination::of_address(*address, to.port));
                socks_tunnel(proxy, resolved.as_ref().unwrap_or(to)).await?
            }
            Some("socks4" | "socks4a" | "socks5" | "socks5h") => socks_tunnel(proxy, to).await?,
            // Any other proxy speaks HTTP.
            _ if protocol == Protocol::Tunnel => http_tunnel(proxy, to).await?,
            _ => {
                let peer = Peer::Proxy(proxy.basic_auth().cloned());
                return Ok(Connection { stream: connect_to_http_proxy(proxy).await?, peer });
            }
        };
        Ok(Connection { stream, peer: Peer::Destination })
    }
}

/// Connects to the first of the addresses that answers.
pub async fn connect_to_any(addresses: &[IpAddr], port: u16) -> io::Result<TcpStream> {
    let mut waiting = addresses.iter();
    let mut attempts = FuturesUnordered::new();
    let mut failure = io::Error::other("the name has no address");
    loop {
        attempts.extend(waiting.next().map(|address| TcpStream::connect((*address, port))));
        tokio::select! {
            attempt = attempts.next() => match attempt {
                Some(Ok(stream)) => return stream.set_nodelay(true).map(|()| stream),
                Some(Err(error)) => failure = error,
                None => return Err(failure),
            },
            () = sleep(NEXT_ADDRESS_DELAY), if waiting.len() > 0 => {}
        }
    }
}

async fn connect_to_http_proxy(proxy: &Intercept) -> io::Result<Box<dyn Stream>> {
    let is_tls = proxy.uri().scheme_str() == Some("https");
    let host = proxy.uri().host().unwrap_or_default().trim_matches(['[', ']']);
    let port = proxy.uri().port_u16().unwrap_or(if is_tls { 443 } else { 80 });
    let stream = TcpStream::connect((host, port)).await?;
    stream.set_nodelay(true)?;
    if !is_tls {
        return Ok(Box::new(stream));
    }
    let config = tokio::task::spawn_blocking(ClientConfig::with_platform_verifier).await?;
    let connector = TlsConnector::from(Arc::new(config.map_err(io::Error::other)?));
    let name = host.to_owned().try_into().map_err(io::Error::other)?;
    Ok(Box::new(connector.connect(name, stream).await?))
}

async fn http_tunnel(proxy: &Intercept, to: &Destination) -> io::Result<Box<dyn Stream>> {
    let mut request = Request::connect(to.authority()).header(HOST, to.authority());
    if let Some(credentials) = proxy.basic_auth() {
        request = request.header(PROXY_AUTHORIZATION, credentials);
    }
    let request = request.body(Empty::<Bytes>::new()).map_err(io::Error::other)?;
    let stream = TokioIo::new(connect_to_http_proxy(proxy).await?);
    let (mut sender, connection) =
        hyper::client::conn::http1::handshake(stream).await.map_err(io::Error::other)?;
    let upgrade = async move {
        let response = sender.send_request(request).await.map_err(io::Error::other)?;
        if !response.status().is_success() {
            return Err(io::Error::other(format!("the proxy answered {}", response.status())));
        }
        hyper::upgrade::on(response).await.map_err(io::Error::other)
    };
    let drive = async { connection.with_upgrades().await.map_err(io::Error::other) };
    let (tunnel, ()) = tokio::try_join!(upgrade, drive)?;
    Ok(Box::new(TokioIo::new(tunnel)))
}

async fn socks_tunnel(proxy: &Intercept, to: &Destination) -> io::Result<Box<dyn Stream>> {
    let mut connector = HttpConnector::new();
    connector.enforce_http(false);
    connector.set_nodelay(true);
    let host = proxy.uri().host().unwrap_or_default();
    let port = proxy.uri().port_u16();
    let address = format!("http://{host}:{}", port.unwrap_or(DEFAULT_SOCKS_PORT));
    let address = address.parse().map_err(io::Error::other)?;
    let target = uri("https", to)?;
    let stream = if matches!(proxy.uri().scheme_str(), Some("socks4" | "socks4a")) {
        SocksV4::new(address, connector).call(target).await.map_err(io::Error::other)?
    } else {
        let mut socks = SocksV5::new(address, connector);
        if let Some((user, password)) = proxy.raw_auth() {
            socks = socks.with_auth(user.into(), password.into());
        }
        socks.call(target).await.map_err(io::Error::other)?
    };
    Ok(Box::new(stream.into_inner()))
}

fn uri(scheme: &str, to: &Destination) -> io::Result<Uri> {
    format!("{scheme}://{}/", to.authority()).parse().map_err(io::Error::other)
}

//! The HTTP side of the proxy: `CONNECT` tunnels, and plain requests with absolute URLs.

use std::convert::Infallible;
use std::io;
use std::sync::{Arc, Mutex};

use futures::future::BoxFuture;
use http_body_util::{Either, Full};
use hyper::body::{Bytes, Incoming};
use hyper::header::{self, HeaderMap, HeaderValue};
use hyper::service::service_fn;
use hyper::upgrade::OnUpgrade;
use hyper::{Method, Request, StatusCode, Uri, Version};
use hyper_util::rt::TokioIo;
use tokio::net::TcpStream;
use tokio::task::JoinSet;

use super::destination::Destination;
use super::upstream::{Connection, Peer, Protocol, Stream};
use super::{BlockedConnection, lock};

const MAX_HEAD_BYTES: usize = 64 * 1024;

/// The headers that are about one connection, and that a proxy doesn't pass on.
const HOP_BY_HOP: [&str; 7] = [
    "connection",
    "keep-alive",
    "proxy-authenticate",
    "proxy-authorization",
    "proxy-connection",
    "te",
    "upgrade",
];

type Response = hyper::Response<Either<Incoming, Full<Bytes>>>;

/// Makes the outgoing connections of a proxy, or refuses them.
pub trait Connector: Send + Sync {
    /// Whether a request with this `Proxy-Authorization` header may use the proxy.
    fn accepts(&self, _credentials: Option<&HeaderValue>) -> bool {
        true
    }

    fn connect<'a>(
        &'a self,
        to: &'a Destination,
        protocol: Protocol,
    ) -> BoxFuture<'a, Result<Connection, ConnectError>>;
}

/// Why a connection wasn't made.
pub enum ConnectError {
    Blocked(BlockedConnection),
    Unreachable(io::Error),
}

/// One connection from a command. Every request on it is checked, and gets a connection of its own.
struct ProxyClient {
    connector: Arc<dyn Connector>,
    /// The two ends of the tunnel, once a `CONNECT` request has been granted.
    tunnel: Mutex<Option<(OnUpgrade, Box<dyn Stream>)>>,
    /// The tasks that drive the connections of plain requests. They end when this is dropped.
    drivers: Mutex<JoinSet<()>>,
}

/// Serves one connection from a command to the proxy, until it closes.
pub async fn serve(stream: TcpStream, connector: Arc<dyn Connector>) {
    let client = &ProxyClient { connector, tunnel: Mutex::default(), drivers: Mutex::default() };
    let service = service_fn(|request| async { Ok::<_, Infallible>(client.answer(request).await) });
    let _ = hyper::server::conn::http1::Builder::new()
        .max_buf_size(MAX_HEAD_BYTES)
        .preserve_header_case(true)
        .auto_date_header(false)
        .serve_connection(TokioIo::new(stream), service)
        .with_upgrades()
        .await;
    let tunnel = lock(&client.tunnel).take();
    if let Some((upgrade, mut server)) = tunnel
        && let Ok(upgraded) = upgrade.await
    {
        let _ = tokio::io::copy_bidirectional(&mut TokioIo::new(upgraded), &mut server).await;
    }
}

impl ProxyClient {
    async fn answer(&self, request: Request<Incoming>) -> Response {
        if !self.connector.accepts(request.headers().get(header::PROXY_AUTHORIZATION)) {
            return error_response(StatusCode::FORBIDDEN, "This proxy serves another program.");
        }
        let Some((to, protocol)) = target(&request) else {
            let text = "This is the sandbox's proxy. It takes `CONNECT host:port`, or a request \
                        with an absolute http:// URL.";
            return error_response(StatusCode::BAD_REQUEST, text);
        };
        let unreachable = |error: &dyn std::fmt::Display| {
            let text = format!("The sandbox allows {to}, but couldn't reach it: {error}");
            error_response(StatusCode::BAD_GATEWAY, &text)
        };
        match self.connector.connect(&to, protocol).await {
            Ok(connection) if protocol == Protocol::Tunnel => {
                *lock(&self.tunnel) = Some((hyper::upgrade::on(request), connection.stream));
                Response::new(Either::Right(Full::default()))
            }
            Ok(connection) => self
                .relay(request, &to, connection)
                .await
                .unwrap_or_else(|error| unreachable(&error)),
            Err(ConnectError::Blocked(blocked)) => {
                error_response(StatusCode::FORBIDDEN, &blocked.to_string())
            }
            Err(ConnectError::Unreachable(error)) => unreachable(&error),
        }
    }

    async fn relay(
        &self,
        mut request: Request<Incoming>,
        to: &Destination,
        connection: Connection,
    ) -> Result<Response, Box<dyn std::error::Error + Send + Sync>> {
        // The server must be asked for the host that was checked, whatever the client's header
        // says.
        let host = if to.port == 80 { to.host.clone() } else { to.authority() };
        let query = request.uri().query().map(|query| format!("?{query}")).unwrap_or_default();
        let path = format!("{}{query}", request.uri().path());
        remove_hop_by_hop(request.headers_mut());
        request.headers_mut().insert(header::HOST, HeaderValue::from_str(&host)?);
        *request.uri_mut() = match connection.peer {
            Peer::Destination => Uri::try_from(path)?,
            Peer::Proxy(credentials) => {
                request
                    .headers_mut()
                    .extend(credentials.map(|value| (header::PROXY_AUTHORIZATION, value)));
                // The answer to this method is a copy of the request, with the credentials.
                if request.method() == Method::TRACE {
                    return Err("a TRACE request isn't sent through the user's proxy".into());
                }
                Uri::try_from(format!("http://{host}{path}"))?
            }
        };
        let (mut sender, driver) = hyper::client::conn::http1::Builder::new()
            .preserve_header_case(true)
            .handshake(TokioIo::new(connection.stream))
            .await?;
        {
            let mut drivers = lock(&self.drivers);
            while drivers.try_join_next().is_some() {}
            drivers.spawn(async move { drop(driver.await) });
        }
        let mut response = sender.send_request(request).await?;
        remove_hop_by_hop(response.headers_mut());
        *response.version_mut() = Version::HTTP_11;
        Ok(response.map(Either::Left))
    }
}

fn target(request: &Request<Incoming>) -> Option<(Destination, Protocol)> {
    let uri = request.uri();
    let host = uri.host()?;
    // `Uri` reports a port that is out of range as no port at all.
    let has_no_port = uri.authority()?.as_str().ends_with(host);
    match uri.scheme_str() {
        None if request.method() == Method::CONNECT => {
            Some((Destination::new(host, uri.port_u16()?)?, Protocol::Tunnel))
        }
        Some("http") if request.method() != Method::CONNECT => {
            let port = uri.port_u16().or(has_no_port.then_some(80))?;
            Some((Destination::new(host, port)?, Protocol::Http))
        }
        _ => None,
    }
}

fn remove_hop_by_hop(headers: &mut HeaderMap) {
    let listed = headers.get_all(header::CONNECTION).iter().filter_map(|value| value.to_str().ok());
    let listed: Vec<String> =
        listed.flat_map(|names| names.split(',')).map(|name| name.trim().to_owned()).collect();
    for name in listed.iter().map(String::as_str).chain(HOP_BY_HOP) {
        headers.remove(name);
    }
}

fn error_response(status: StatusCode, text: &str) -> Response {
    let mut response = Response::new(Either::Right(Full::from(format!("{text}\n"))));
    *response.status_mut() = status;
    let headers = response.headers_mut();
    headers.insert(header::CONTENT_TYPE, HeaderValue::from_static("text/plain; charset=utf-8"));
    headers.insert(header::CONNECTION, HeaderValue::from_static("close"));
    response
}

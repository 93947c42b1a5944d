//! Accepts the connections of one command, until the command has ended.

use std::io;
use std::net::{self, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::Handle;
use tokio::sync::Semaphore;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::destination::LOOPBACK;
use super::proxy::Connector;
use super::{proxy, upstream};

/// The most open connections on one listener, since each takes two of the hub's file descriptors.
/// Further ones wait to be accepted.
const MAX_CONNECTIONS_PER_LISTENER: usize = 256;
const PAUSE_AFTER_ERROR: Duration = Duration::from_millis(50);

/// Starts to serve the listeners. Dropping the result closes them and all their connections.
pub fn start(
    connector: Arc<dyn Connector>,
    proxy: net::TcpListener,
    forwarded: Vec<net::TcpListener>,
) -> io::Result<DropGuard> {
    let guard = forward_ports(forwarded)?;
    accept(proxy, guard.token(), move |client| proxy::serve(client, connector.clone()))?;
    Ok(guard)
}

/// Forwards each listener's connections to the same port on this machine's loopback, until the
/// result is dropped.
pub fn forward_ports(forwarded: Vec<net::TcpListener>) -> io::Result<DropGuard> {
    Handle::try_current().map_err(io::Error::other)?;
    let stop = CancellationToken::new();
    let guard = stop.clone().drop_guard();
    for listener in forwarded {
        let address = listener.local_addr()?;
        accept(listener, &stop, move |client| forward(client, address))?;
    }
    Ok(guard)
}

fn accept<F: Future<Output = ()> + Send + 'static>(
    listener: net::TcpListener,
    stop: &CancellationToken,
    serve: impl Fn(TcpStream) -> F + Send + 'static,
) -> io::Result<()> {
    listener.set_nonblocking(true)?;
    let listener = TcpListener::from_std(listener)?;
    let slots = Arc::new(Semaphore::new(MAX_CONNECTIONS_PER_LISTENER));
    let stop = stop.clone();
    tokio::spawn(stop.clone().run_until_cancelled_owned(async move {
        while let Ok(slot) = slots.clone().acquire_owned().await {
            let Ok((client, _)) = listener.accept().await else {
                // The process may be out of descriptors until another connection closes.
                tokio::time::sleep(PAUSE_AFTER_ERROR).await;
                continue;
            };
            let _ = client.set_nodelay(true);
            let served = stop.clone().run_until_cancelled_owned(serve(client));
            tokio::spawn(async move {
                served.await;
                drop(slot);
            });
        }
    }));
    Ok(())
}

/// Forwards one connection to the same port on this machine's loopback.
async fn forward(mut client: TcpStream, listener: SocketAddr) {
    // The client can't tell which family the server listens on, since both accept its connection.
    let mut addresses = LOOPBACK;
    addresses.sort_by_key(|address| address.is_ipv4() != listener.is_ipv4());
    if let Ok(mut server) = upstream::connect_to_any(&addresses, listener.port()).await {
        let _ = tokio::io::copy_bidirectional(&mut client, &mut server).await;
    }
}

//! The host's end of a link, which `harness-tui host` serves on its standard input and output.

mod feed;
mod session;

use std::time::{Duration, SystemTime};

use self::session::Session;
use super::hosted::{self, HostedProject};
use super::protocol::{Report, Request};
use super::{HostReport, pod};
use crate::config::Locations;
use crate::hub::ipc::wire::VERSION;
use crate::hub::{Client, ClientRole};
use crate::project::{Error, Relayed, Result};
use crate::remote::{Channel, Frame};

/// How long an operator whose link has dropped still counts as attached. Without this, a moment
/// without a network would let the run approve its own plans.
const RECONNECT_GRACE: Duration = Duration::from_secs(60);

type MirrorLink = Channel<Report, Request>;

/// Serves one link until it ends. `to_relayed` converts an error into the form in which the user's
/// machine reports it. This blocks at times, so call it outside the runtime's worker threads.
pub async fn serve_link(locations: Locations, to_relayed: fn(Error) -> Relayed) {
    let mut link = MirrorLink::new(tokio::io::stdin(), tokio::io::stdout());
    link.send(Report::Greeting { version: VERSION.to_owned() });
    let mut operator = None;
    if let Err(error) = serve(locations, &mut link, &mut operator).await {
        link.send(Report::Failed(to_relayed(error)));
    }
    link.close().await;
    if let Some(operator) = operator {
        wait_for_operator(operator).await;
    }
}

/// Keeps a connection to a hub for a while, in the place of an operator who may come back.
pub(super) async fn wait_for_operator(mut client: Client) {
    let until_stopped =
        async { while !client.run().is_stopped() && client.next().await.is_some() {} };
    let _ = tokio::time::timeout(RECONNECT_GRACE, until_stopped).await;
}

/// `operator` holds the connection by which the hub counts an operator as attached, if it does.
async fn serve(
    locations: Locations,
    link: &mut MirrorLink,
    operator: &mut Option<Client>,
) -> Result<()> {
    let root = hosted::root(&locations)?;
    let in_use = pod::links_file(&locations)?;
    let announced = in_use.lock_shared().and_then(|()| in_use.set_modified(SystemTime::now()));
    announced.map_err(hosted::file_error(&root))?;

    let hosted = match receive(link).await?.message {
        Request::Open(name) => HostedProject::open(&locations, name)?,
        Request::Check => {
            let report =
                HostReport::of_this_machine(Locations { project: root, ..locations }).await?;
            link.send(Report::Checked(report));
            return Ok(());
        }
        _ => return Err(out_of_order()),
    };
    let (key, checkout) = hosted.key_and_checkout()?;
    link.send(Report::Opened { key, checkout });

    let mut files = Vec::new();
    loop {
        let Frame { message, payload } = receive(link).await?;
        match message {
            Request::Commits { run, pins } => {
                hosted.load()?.repo()?.unpack(run.as_str(), payload, &pins)?;
            }
            Request::File(file) => files.push((file, payload)),
            Request::Start(request) => {
                let role = request.role;
                let first_client = hosted.start(*request, std::mem::take(&mut files))?;
                let first_client = first_client.filter(|_| role == ClientRole::Operator);
                *operator = first_client.map(Client::caught_up).transpose()?;
            }
            Request::Follow(request) => {
                return Session::follow(&hosted, link, operator, *request).await;
            }
            Request::Release(run) => {
                // The project's teardown command starts a runtime of its own.
                tokio::task::block_in_place(|| hosted.release(&run))?;
                link.send(Report::Released);
            }
            Request::Goodbye => return Ok(()),
            Request::Check
            | Request::Open(_)
            | Request::Role(_)
            | Request::Settings(_)
            | Request::Command(_) => {
                return Err(out_of_order());
            }
        }
    }
}

async fn receive(link: &mut MirrorLink) -> Result<Frame<Request>> {
    link.receive().await.map_err(Error::Connection)
}

fn out_of_order() -> Error {
    Error::Usage(
        "a request came out of order; install the same build of harness-tui on both machines"
            .into(),
    )
}

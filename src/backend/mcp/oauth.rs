//! Logs in to an MCP server with OAuth, and keeps the tokens in the state folder.

use std::fs::File;
use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};
use std::{fs, io};

use async_trait::async_trait;
use reqwest::Url;
use rmcp::transport::auth::{
    AuthError, AuthorizationManager, AuthorizationRequest, AuthorizationSession,
    CredentialRefreshGuard, CredentialStore, StoredCredentials,
};
use sha2::{Digest as _, Sha256};
use tokio::io::{AsyncBufReadExt as _, AsyncReadExt as _, AsyncWriteExt as _, BufReader};
use tokio::net::TcpListener;

use crate::config::OAuthClient;
use crate::store::write_private;
use crate::tools::http::root_cause;

/// The most that is read of a browser's request.
const MAX_REQUEST_BYTES: u64 = 64 << 10;

const CALLBACK_PATH: &str = "/callback";

/// A login that waits for the user's consent in a browser.
pub struct Login {
    session: AuthorizationSession,
    listener: TcpListener,
}

impl Login {
    /// Finds the server's authorization service, and registers with it unless `client` has an id.
    pub async fn begin(address: &str, client: &OAuthClient, logins: &Path) -> Result<Self, String> {
        let url =
            Url::parse(address).map_err(|error| format!("`url` isn't a valid address: {error}"))?;
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, client.callback_port.unwrap_or(0)));
        let listener =
            listener.await.map_err(|error| format!("can't listen for the browser: {error}"))?;
        let port = listener.local_addr().map_err(|error| error.to_string())?.port();
        // A client that was registered for Claude Code has this form of the address.
        let host = if client.client_id.is_some() { "localhost" } else { "127.0.0.1" };
        let mut request = AuthorizationRequest::new(format!("http://{host}:{port}{CALLBACK_PATH}"))
            .with_client_name(env!("CARGO_PKG_NAME"));
        if let Some(id) = &client.client_id {
            request = request.with_preregistered_client(id);
        }
        let mut manager = manager(&url, logins).await.map_err(describe)?;
        manager.set_metadata(manager.resolve_metadata().await.map_err(describe)?.metadata);
        let session = AuthorizationSession::new(manager, request).await;
        Ok(Self { session: session.map_err(|(_, error)| describe(error))?, listener })
    }

    /// The page on which the user consents.
    pub fn page(&self) -> &str {
        self.session.get_authorization_url()
    }

    /// Waits until the browser comes back, and gives the path and the query that it asked for.
    pub async fn callback(&self) -> io::Result<String> {
        // A browser may open connections that it never uses, so each is read by a task of its own.
        let mut requests = tokio::task::JoinSet::new();
        loop {
            tokio::select! {
                accepted = self.listener.accept() => {
                    let (stream, _) = accepted?;
                    requests.spawn(answer_browser(stream));
                }
                Some(Ok(Some(target))) = requests.join_next() => return Ok(format!("http://localhost{target}")),
            }
        }
    }

    /// Trades the code in the address that the browser was sent to for tokens, and stores them.
    pub async fn finish(self, callback: &str) -> Result<(), String> {
        self.session.handle_callback_url(callback.trim()).await.map(drop).map_err(describe)
    }
}

/// Answers one request, and gives its target if it is the callback.
async fn answer_browser(mut stream: tokio::net::TcpStream) -> Option<String> {
    let mut lines = BufReader::new((&mut stream).take(MAX_REQUEST_BYTES)).lines();
    let request_line = lines.next_line().await.ok().flatten()?;
    let target = request_line.split(' ').nth(1)?.to_owned();
    // Skip the headers, which end with an empty line.
    while !lines.next_line().await.ok().flatten()?.is_empty() {}
    let response = "HTTP/1.1 200 OK\r\ncontent-type: text/plain\r\nconnection: close\r\n\r\n\
                    You can close this page, and go back to the terminal.\n";
    let _ = stream.write_all(response.as_bytes()).await;
    target.starts_with(CALLBACK_PATH).then_some(target)
}

/// Forgets the login for a server's address, and says whether there was one.
pub fn log_out(address: &str, logins: &Path) -> io::Result<bool> {
    let url = Url::parse(address).map_err(io::Error::other)?;
    match fs::remove_file(TokenFile::of(&url, logins).path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(false),
        removed => removed.map(|()| true),
    }
}

/// The stored login for a server, which refreshes its own token. `None` if there is none.
pub(super) async fn resume(
    url: &Url,
    logins: &Path,
) -> Result<Option<AuthorizationManager>, String> {
    if !TokenFile::of(url, logins).path.exists() {
        return Ok(None);
    }
    let mut manager = manager(url, logins).await.map_err(describe)?;
    Ok(manager.initialize_from_store().await.map_err(describe)?.then_some(manager))
}

async fn manager(url: &Url, logins: &Path) -> Result<AuthorizationManager, AuthError> {
    let mut manager = AuthorizationManager::new(url.clone()).await?;
    manager.set_credential_store(TokenFile::of(url, logins));
    Ok(manager)
}

fn describe(error: AuthError) -> String {
    let (error, cause) = (error.to_string(), root_cause(&error));
    if error.contains(&cause) { error } else { format!("{error} ({cause})") }
}

/// The file with one server's tokens. It is named for the address and not for the server's name, so
/// that a project can't have a token sent elsewhere by using the same name.
struct TokenFile {
    path: PathBuf,
}

impl TokenFile {
    fn of(url: &Url, logins: &Path) -> Self {
        let name = hex::encode(&Sha256::digest(url.as_str())[..16]);
        Self { path: logins.join(name).with_extension("json") }
    }

    fn failed(&self, error: impl std::fmt::Display) -> AuthError {
        AuthError::CredentialStoreError(format!("{}: {error}", self.path.display()))
    }
}

#[async_trait]
impl CredentialStore for TokenFile {
    async fn load(&self) -> Result<Option<StoredCredentials>, AuthError> {
        match fs::read(&self.path) {
            Ok(bytes) => serde_json::from_slice(&bytes).map_err(|error| self.failed(error)),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            Err(error) => Err(self.failed(error)),
        }
    }

    async fn save(&self, credentials: StoredCredentials) -> Result<(), AuthError> {
        let json = serde_json::to_vec(&credentials).map_err(|error| self.failed(error))?;
        write_private(&self.path, &json).map_err(|error| self.failed(error))
    }

    async fn clear(&self) -> Result<(), AuthError> {
        crate::paths::remove_all(&self.path).map_err(|error| self.failed(error))
    }

    /// A refresh token may be good for one use only, and several steps can need it at once.
    async fn acquire_refresh_guard(&self) -> Result<Option<CredentialRefreshGuard>, AuthError> {
        let path = self.path.with_extension("lock");
        let lock = move || File::create(path).and_then(|file| file.lock().map(|()| file));
        let locked = tokio::task::spawn_blocking(lock).await.map_err(|error| self.failed(error))?;
        Ok(Some(CredentialRefreshGuard::new(locked.map_err(|error| self.failed(error))?)))
    }
}

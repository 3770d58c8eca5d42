//! The connection to NATS, and the names of what is kept there.

use std::fmt::Display;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::time::Duration;

use anyhow::{Context, anyhow, bail, ensure};
use async_nats::connection::State;
use async_nats::{Client, ConnectError, ConnectErrorKind, ConnectOptions, Event, ServerAddr, jetstream};
use serde::Deserialize;
use tokio::runtime::{Builder, Runtime};

/// A request to a server that has just died is never answered, so this bounds a failover.
pub const REQUEST_TIME: Duration = Duration::from_secs(3);

/// All traffic with NATS runs here, so that predictions do not take turns with it.
pub static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
    let runtime = Builder::new_multi_thread()
        .worker_threads(crate::cpu::cores().div_ceil(4))
        .thread_name("nats")
        .enable_all()
        .build();
    runtime.expect("the system has room for a few more threads")
});

/// The `[nats]` of the configuration. `config/default.toml` explains each.
#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
#[allow(missing_docs)]
pub struct NatsSettings {
    pub url: String,
    pub cluster: String,
    pub replicas: usize,
    pub models: Vec<String>,
    pub user: String,
    pub password: String,
    pub token: String,
    pub credentials: PathBuf,
    pub tls_authority: PathBuf,
    pub tls_certificate: PathBuf,
    pub tls_key: PathBuf,
}

fn given(path: &Path) -> Option<PathBuf> {
    (!path.as_os_str().is_empty()).then(|| path.to_owned())
}

/// Whether a server is only out of reach. A certificate that is refused comes as invalid data.
fn may_pass(error: &ConnectError) -> bool {
    use ConnectErrorKind::{Dns, Io, MaxReconnects, TimedOut};
    let cause = std::error::Error::source(error).and_then(|cause| cause.downcast_ref::<io::Error>());
    matches!(error.kind(), Dns | Io | MaxReconnects | TimedOut)
        && cause.is_none_or(|it| it.kind() != io::ErrorKind::InvalidData)
}

impl NatsSettings {
    /// No error quotes the URL, since it may hold a password.
    fn servers(&self) -> anyhow::Result<Vec<ServerAddr>> {
        let servers = self.url.split(',').map(|url| url.trim().parse().ok()).collect::<Option<_>>();
        servers.context("nats.url must be like nats://HOST:4222 or tls://HOST:4222, with commas between several")
    }

    async fn options(&self, first: &ServerAddr) -> anyhow::Result<ConnectOptions> {
        let mut options = ConnectOptions::new()
            .name("learnd")
            .connection_timeout(REQUEST_TIME)
            .ping_interval(REQUEST_TIME)
            .reconnect_delay_callback(|attempts| Duration::from_millis(50 * attempts.min(10) as u64))
            .event_callback(async |event| match event {
                Event::Connected => tracing::info!("connected to NATS"),
                Event::Disconnected => tracing::warn!("the connection to NATS is lost; predicting carries on"),
                Event::ServerError(error) => tracing::warn!(%error, "NATS reports an error"),
                _ => {}
            });
        let unescaped = |text| percent_encoding::percent_decode_str(text).decode_utf8_lossy().into_owned();
        options = match (first.username(), first.password()) {
            (Some(user), Some(password)) => options.user_and_password(unescaped(user), unescaped(password)),
            (Some(token), None) => options.token(unescaped(token)),
            _ if !self.user.is_empty() => options.user_and_password(self.user.clone(), self.password.clone()),
            _ if !self.token.is_empty() => options.token(self.token.clone()),
            _ => options,
        };
        if let Some(path) = given(&self.credentials) {
            options = options
                .credentials_file(&path)
                .await
                .with_context(|| format!("nats.credentials: cannot read {}", path.display()))?;
        }
        if let Some(path) = given(&self.tls_authority) {
            options = options.add_root_certificates(path).require_tls(true);
        }
        match (given(&self.tls_certificate), given(&self.tls_key)) {
            (Some(certificate), Some(key)) => Ok(options.add_client_certificate(certificate, key).require_tls(true)),
            (None, None) => Ok(options),
            _ => bail!("set both nats.tls_certificate and nats.tls_key, or neither"),
        }
    }

    async fn client(self) -> anyhow::Result<Client> {
        let servers = self.servers()?;
        match self.options(&servers[0]).await?.connect(&servers).await {
            Err(error) if may_pass(&error) => {
                tracing::warn!(%error, "NATS is out of reach; trying again");
                Ok(self.options(&servers[0]).await?.retry_on_initial_connect().connect(&servers).await?)
            }
            connected => {
                connected.map_err(|error| anyhow!("NATS refuses the connection ({error}); check the [nats] settings"))
            }
        }
    }
}

pub struct Nats {
    pub client: Client,
    pub jetstream: jetstream::Context,
    cluster: String,
    replicas: usize,
}

/// A stream that does not exist is `NotFound`. Anything else may pass.
pub fn failed(error: impl Display) -> io::Error {
    // Each of the client's calls wraps JetStream's answer in a type of its own, but all show its code.
    let cause = format!("NATS: {error}");
    let is_gone = cause.contains(&format!("error code {}", jetstream::ErrorCode::STREAM_NOT_FOUND.0));
    io::Error::new(if is_gone { io::ErrorKind::NotFound } else { io::ErrorKind::Other }, cause)
}

impl Nats {
    pub async fn connect(settings: NatsSettings) -> anyhow::Result<Self> {
        let (cluster, replicas) = (settings.cluster.clone(), settings.replicas);
        ensure!(
            (1..=32).contains(&cluster.len())
                && cluster.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_'),
            "nats.cluster must have from 1 to 32 letters, digits and _"
        );
        ensure!(replicas <= 5, "nats.replicas must be from 0 to 5, not {replicas}");
        let client = RUNTIME.spawn(settings.client()).await??;
        ensure!(
            client.try_server_info().is_none_or(|server| server.jetstream),
            "the NATS server has no JetStream; start it with -js"
        );
        let _runtime = RUNTIME.enter();
        let jetstream = jetstream::ContextBuilder::new().timeout(REQUEST_TIME).build(client.clone());
        Ok(Self { client, jetstream, cluster, replicas })
    }

    pub fn check_connected(&self) -> io::Result<()> {
        match self.client.connection_state() {
            State::Connected => Ok(()),
            _ => Err(io::Error::new(io::ErrorKind::NotConnected, "NATS is out of reach")),
        }
    }

    /// Blocks until `request` is done.
    pub fn call<T>(&self, request: impl IntoFuture<Output = Result<T, impl Display>>) -> io::Result<T> {
        self.check_connected()?;
        RUNTIME.block_on(request.into_future()).map_err(failed)
    }

    /// How many servers keep a new stream.
    pub fn replicas(&self) -> usize {
        match self.replicas {
            0 if self.client.server_info().cluster.is_some() => 3,
            replicas => replicas.max(1),
        }
    }

    pub fn names(&self, family: &str) -> Names {
        // A dot would split a subject.
        Names(format!("{}-{}", self.cluster, family.replace('.', "-")))
    }

    pub fn family_of_stream(&self, stream: &str) -> Option<String> {
        let (name, number) = stream.strip_prefix(&self.cluster)?.strip_prefix('-')?.rsplit_once('-')?;
        Some(format!("{name}.{number}"))
    }
}

/// The streams and subjects of one family. Those of the shelf are as an object store has them.
#[derive(Clone)]
pub struct Names(String);

impl Names {
    pub fn log_stream(&self) -> String {
        self.0.clone()
    }

    pub fn entries(&self) -> String {
        format!("learnd.log.{}", self.0)
    }

    pub fn claims(&self) -> String {
        format!("learnd.claim.{}", self.0)
    }

    pub fn bucket(&self) -> &str {
        &self.0
    }

    pub fn shelf_stream(&self) -> String {
        format!("OBJ_{}", self.0)
    }

    pub fn chunks(&self, object: &str) -> String {
        format!("$O.{}.C.{object}", self.0)
    }

    pub fn listing(&self, object: &str) -> String {
        format!("$O.{}.M.{object}", self.0)
    }
}

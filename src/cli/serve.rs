//! `learnd serve`: wires the store, the service and the HTTP edge together.

use std::fs::{File, TryLockError};
use std::io::{self, IsTerminal};
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, anyhow, bail, ensure};
use tokio::net::{TcpListener, TcpSocket};
use tracing_subscriber::EnvFilter;

use super::config::{Config, LogFormat};
use crate::cluster::NatsStore;
use crate::http::{self, Access, App};
use crate::service::Service;
use crate::storage::{Disk, LocalStore, RealDisk, Store};

/// Run the server
#[derive(clap::Args)]
#[command(after_help = "Examples:
  learnd serve
  LEARND_API_KEY=$(openssl rand -hex 24) learnd serve --listen 0.0.0.0:8080 --data-dir /var/lib/learnd
  learnd serve --nats nats://127.0.0.1:4222")]
pub struct Args {
    /// A TOML file of settings
    #[arg(long, value_name = "FILE", env = "LEARND_CONFIG")]
    config: Option<PathBuf>,
    /// The address to listen on [default: 127.0.0.1:8080]
    #[arg(long, value_name = "ADDR")]
    listen: Option<String>,
    /// Where models are kept [default: ./data]
    #[arg(long, value_name = "DIR")]
    pub data_dir: Option<PathBuf>,
    /// Be a node of a cluster, with the models in this NATS JetStream
    #[arg(long, value_name = "URL")]
    nats: Option<String>,
}

impl Args {
    pub fn config(self) -> anyhow::Result<Config> {
        let variables =
            std::env::vars_os().map(|(name, value)| (name.to_string_lossy().into(), value.to_string_lossy().into()));
        let mut config = Config::load(self.config.as_deref(), variables)?;
        config.listen = self.listen.unwrap_or(config.listen);
        config.data_dir = self.data_dir.unwrap_or(config.data_dir);
        config.nats.url = self.nats.unwrap_or(config.nats.url);
        Ok(config)
    }
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    serve(args.config()?, drop).await
}

/// Serves until SIGTERM or Ctrl-C. `on_ready` is given the URL once the models are loaded.
pub async fn serve(config: Config, on_ready: impl FnOnce(String)) -> anyhow::Result<()> {
    start_logging(&config)?;
    let shutdown = shutdown_signal()?;
    let listener = listen(&config).await?;
    let address = listener.local_addr()?;
    let tls = match [&config.tls.certificate, &config.tls.key].map(|path| !path.as_os_str().is_empty()) {
        [true, true] => Some(http::tls_acceptor(&config.tls.certificate, &config.tls.key)?),
        [false, false] => None,
        _ => bail!("set both tls.certificate and tls.key, or neither"),
    };
    let (store, _lock) = open_store(&config).await?;
    let mut limits = config.limits;
    // Files must remain for the logs, however many clients connect.
    let files = rlimit::increase_nofile_limit(1 << 20).unwrap_or(u64::MAX) as usize;
    limits.connections = limits.connections.min(files.saturating_sub(1024).max(files / 2));

    let service = Service::new(store, limits, config.snapshots);
    let access = Access {
        keys: config.keys,
        allowed_hosts: config.allowed_hosts,
        allows_local_names: !address.ip().is_loopback(),
    };
    let url = format!("{}://{address}", if tls.is_some() { "https" } else { "http" });
    tracing::info!(data_dir = %config.data_dir.display(), "listening on {url}");
    let drain = Duration::from_secs_f64(config.drain_seconds);
    let serving =
        tokio::spawn(http::serve(App::new(service.clone(), access, config.data_dir), listener, tls, shutdown, drain));
    let working = async {
        service.recover(&config.models, &config.nats.models).await?;
        tracing::info!("ready");
        on_ready(url);
        service.clone().keep_up().await;
        anyhow::Ok(())
    };
    tokio::select! {
        served = serving => served?,
        failed = working => return failed,
    }
    service.save_all().await;
    tracing::info!("stopped");
    Ok(())
}

fn start_logging(config: &Config) -> anyhow::Result<()> {
    let level: tracing::Level =
        config.log.level.parse().map_err(|_| anyhow!("the setting log.level must be error, warn, info or debug"))?;
    let filter = EnvFilter::new(format!("warn,learnd={level}"));
    // A log on a full disk must not take the server down with it.
    let builder = tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_writer(io::stderr)
        .with_target(false)
        .log_internal_errors(false);
    match config.log.format {
        LogFormat::Json => builder.json().flatten_event(true).init(),
        LogFormat::Plain => builder.with_ansi(io::stderr().is_terminal()).init(),
    }
    config
        .unknown_variables
        .iter()
        .for_each(|variable| tracing::warn!(variable, "this variable names no setting, and is ignored"));
    Ok(())
}

async fn listen(config: &Config) -> anyhow::Result<TcpListener> {
    let listen = &config.listen;
    let found =
        tokio::net::lookup_host(listen).await.ok().and_then(|addresses| addresses.min_by_key(SocketAddr::is_ipv6));
    let address = found
        .with_context(|| format!("cannot listen on \"{listen}\"; give a host and a port, such as 127.0.0.1:8080"))?;
    ensure!(
        address.ip().is_loopback() || !config.keys.is_empty() || config.allow_no_key,
        "{address} is not a loopback address, so anyone who reaches it could train, read and delete models; \
         set an API key with LEARND_API_KEY, or say that there is none with LEARND_ALLOW_NO_KEY=true"
    );
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(true)?;
    socket.bind(address).and_then(|()| socket.listen(4096)).with_context(|| format!("cannot listen on {address}"))
}

/// The store, and the lock on the data directory if that holds it.
async fn open_store(config: &Config) -> anyhow::Result<(Arc<dyn Store>, Option<File>)> {
    let data_dir = &config.data_dir;
    if config.nats.url.is_empty() {
        let lock = lock(data_dir)?;
        return Ok((Arc::new(LocalStore::open(Arc::new(RealDisk), data_dir)?), Some(lock)));
    }
    // A node keeps only unread answers there.
    RealDisk.create_dir(data_dir).with_context(|| format!("cannot use the data directory {}", data_dir.display()))?;
    if data_dir.join("models").exists() {
        tracing::warn!("a node does not serve the models in its data directory; import them into the cluster");
    }
    Ok((Arc::new(NatsStore::connect(config.nats.clone()).await?), None))
}

/// Claims the data directory for as long as the returned file is open.
fn lock(data_dir: &Path) -> anyhow::Result<File> {
    let shown = data_dir.display();
    let opened = RealDisk.create_dir(data_dir).and_then(|()| RealDisk::open_private(&data_dir.join("lock")));
    let file = opened.with_context(|| format!("cannot use the data directory {shown}"))?;
    // A directory that was just made must outlive a power cut too. Its parent may be unreadable.
    _ = RealDisk.sync_dir(&data_dir.join(".."));
    match file.try_lock() {
        Err(TryLockError::WouldBlock) => bail!(
            "the data directory {shown} is locked: another learnd is using it; stop that one, or choose another --data-dir"
        ),
        locked => locked.with_context(|| format!("cannot lock the data directory {shown}")).map(|()| file),
    }
}

#[cfg(unix)]
fn shutdown_signal() -> io::Result<impl Future<Output = ()>> {
    use tokio::signal::unix::{SignalKind, signal};
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    Ok(async move {
        tokio::select! { _ = terminate.recv() => {}, _ = interrupt.recv() => {} }
        tracing::info!("shutting down");
    })
}

#[cfg(not(unix))]
fn shutdown_signal() -> io::Result<impl Future<Output = ()>> {
    Ok(async { _ = tokio::signal::ctrl_c().await })
}

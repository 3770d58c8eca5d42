//! Accepts connections, and ends them at shutdown.
//!
//! `axum::serve` has no timeout for headers, no limit on connections and no deadline for
//! shutting down, so this loop drives hyper itself.

use std::path::Path;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use axum::Router;
use axum::http::header;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use socket2::{SockRef, TcpKeepalive};
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::crypto::aws_lc_rs;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::{App, router};
use crate::service::Code;

/// How many connections past the limit are told so at once. Any more are just closed.
const REFUSALS: usize = 256;
const REFUSAL_TIME: Duration = Duration::from_secs(2);
/// How long a client that is still sending is listened to, so that a reset does not destroy the
/// response before it is read.
const LINGER: Duration = Duration::from_secs(10);
const LINGER_QUIET: Duration = Duration::from_millis(250);
/// How long clients get to read their summaries at shutdown.
const LAST_WORDS: Duration = Duration::from_secs(2);

/// Reads a certificate chain and its key from PEM files.
pub fn tls_acceptor(certificate: &Path, key: &Path) -> anyhow::Result<TlsAcceptor> {
    let chain = CertificateDer::pem_file_iter(certificate).and_then(Iterator::collect);
    let chain = chain.with_context(|| format!("tls.certificate: cannot read {}", certificate.display()))?;
    let key = PrivateKeyDer::from_pem_file(key).with_context(|| format!("tls.key: cannot read {}", key.display()))?;
    let builder = ServerConfig::builder_with_provider(Arc::new(aws_lc_rs::default_provider()));
    let config = builder.with_safe_default_protocol_versions()?.with_no_client_auth().with_single_cert(chain, key);
    Ok(Arc::new(config.context("tls.certificate and tls.key do not make a pair")?).into())
}

#[derive(Clone)]
struct Connection {
    router: Router,
    tls: Option<TlsAcceptor>,
    header_time: Duration,
    stopping: CancellationToken,
}

impl Connection {
    async fn run(self, socket: TcpStream) {
        _ = socket.set_nodelay(true);
        // A quiet stream has no timeout, so this is what notices that its client is gone.
        _ = SockRef::from(&socket).set_tcp_keepalive(&TcpKeepalive::new().with_time(Duration::from_secs(60)));
        let Some(tls) = &self.tls else { return self.speak_http(socket).await };
        if let Some(Ok(Ok(socket))) =
            self.stopping.run_until_cancelled(timeout(self.header_time, tls.accept(socket))).await
        {
            Box::pin(self.speak_http(socket)).await;
        }
    }

    async fn speak_http(&self, mut socket: impl AsyncRead + AsyncWrite + Unpin) {
        let mut builder = http1::Builder::new();
        builder.timer(TokioTimer::new()).header_read_timeout(self.header_time).half_close(true);
        {
            let mut connection = pin!(
                builder.serve_connection(TokioIo::new(&mut socket), TowerToHyperService::new(self.router.clone()))
            );
            if self.stopping.run_until_cancelled(connection.as_mut()).await.is_none() {
                connection.as_mut().graceful_shutdown();
                _ = connection.await;
            }
        }
        let linger = async {
            _ = socket.shutdown().await;
            let mut discarded = vec![0; 64 << 10];
            while let Ok(Ok(1..)) =
                timeout(LINGER_QUIET, tokio::io::AsyncReadExt::read(&mut socket, &mut discarded)).await
            {}
        };
        _ = timeout(LINGER, linger).await;
    }
}

/// Serves until `shutdown`. Open streams then get `drain` to finish, and are ended after that.
pub async fn serve(
    app: Arc<App>,
    listener: TcpListener,
    tls: Option<TlsAcceptor>,
    shutdown: impl Future<Output = ()>,
    drain: Duration,
) {
    let limits = &app.service.limits;
    let (header_time, stopping) = (Duration::from_secs_f64(limits.header_seconds), CancellationToken::new());
    let served = Connection { router: router(app.clone()), tls, header_time, stopping: stopping.clone() };
    let error = Code::Overloaded.because(format!(
        "all {} connections are in use; retry later, or raise limits.connections",
        limits.connections
    ));
    let refused = Connection {
        router: Router::new().fallback(async || ([(header::CONNECTION, "close")], error)),
        ..served.clone()
    };
    let [places, refusals] = [limits.connections, REFUSALS].map(|count| Arc::new(Semaphore::new(count)));
    let (connections, mut shutdown) = (TaskTracker::new(), pin!(shutdown));
    loop {
        let socket = tokio::select! {
            () = &mut shutdown => break,
            accepted = listener.accept() => match accepted {
                Ok((socket, _)) => socket,
                Err(error) => {
                    tracing::warn!(%error, "a connection could not be accepted");
                    sleep(Duration::from_millis(100)).await;
                    continue;
                }
            },
        };
        // A token of its own spares each request a lock that all connections share.
        let own = |connection: &Connection| Connection { stopping: stopping.child_token(), ..connection.clone() };
        if let Ok(place) = places.clone().try_acquire_owned() {
            let running = own(&served).run(socket);
            connections.spawn(async move { (running.await, drop(place)) });
        } else if let Ok(place) = refusals.clone().try_acquire_owned() {
            let running = timeout(REFUSAL_TIME, own(&refused).run(socket));
            connections.spawn(async move { (running.await, drop(place)) });
        }
    }
    drop(listener);
    stopping.cancel();
    connections.close();
    _ = timeout(drain, connections.wait()).await;
    app.closing.cancel();
    _ = timeout(LAST_WORDS, connections.wait()).await;
}

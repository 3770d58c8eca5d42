//! Sends a stream's answers, and keeps in a temporary file those that the client is not reading.
//!
//! Some clients send their whole body before they read anything. If the answers only waited for
//! them, both sides would wait for ever.

use std::io::{self, SeekFrom};
use std::sync::Arc;
use std::time::Duration;

use axum::body::{Body, BodyDataStream};
use futures_util::{Stream, StreamExt, stream};
use tokio::fs::File;
use tokio::io::{AsyncReadExt, AsyncSeekExt, AsyncWriteExt};
use tokio::sync::{OwnedSemaphorePermit, mpsc, oneshot};
use tokio::time::timeout;

use super::App;
use crate::service::{Code, blocking};

/// A client that is merely slow gets this long to make room before its answers go to the file.
const GRACE: Duration = Duration::from_millis(100);
const PIECE_BYTES: u64 = 256 << 10;

/// The answers that wait in the file.
#[derive(Default)]
struct Backlog {
    file: Option<File>,
    read: u64,
    written: u64,
}

impl Backlog {
    fn is_empty(&self) -> bool {
        self.read == self.written
    }

    async fn push(&mut self, app: &App, bytes: &[u8]) -> io::Result<()> {
        let file = match &mut self.file {
            Some(file) => file,
            None => {
                let folder = app.spool_dir.clone();
                self.file.insert(blocking(move || tempfile::tempfile_in(folder)).await?.into())
            }
        };
        file.seek(SeekFrom::Start(self.written)).await?;
        file.write_all(bytes).await?;
        file.flush().await?;
        self.written += bytes.len() as u64;
        Ok(())
    }

    async fn pop(&mut self) -> io::Result<Vec<u8>> {
        let mut piece = vec![0; (self.written - self.read).min(PIECE_BYTES) as usize];
        if let Some(file) = &mut self.file {
            file.seek(SeekFrom::Start(self.read)).await?;
            self.read += file.read_exact(&mut piece).await? as u64;
        }
        if self.is_empty() {
            *self = Self::default();
        }
        Ok(piece)
    }
}

/// The response body for `lines`. `rest` gives back the request's body if they stop reading it.
pub(super) fn spool(
    app: Arc<App>,
    lines: impl Stream<Item = Vec<u8>> + Send + 'static,
    rest: oneshot::Receiver<BodyDataStream>,
    permit: OwnedSemaphorePermit,
) -> Body {
    let (sender, mut receiver) = mpsc::channel(2);
    tokio::spawn(async move {
        let mut backlog = Backlog::default();
        let last = forward(&app, lines, &mut backlog, &sender).await;
        let patience = Duration::from_secs_f64(app.service.limits.stall_seconds);
        let send_backlog = async {
            while !backlog.is_empty() {
                let piece = backlog.pop().await.ok()?;
                timeout(10 * patience, sender.send(piece)).await.ok()?.ok()?;
            }
            timeout(10 * patience, sender.send(last)).await.ok()?.ok()
        };
        // The client may have to finish sending before it can read why the stream ended.
        let discard_request = async {
            if let Ok(mut body) = rest.await {
                while let Some(Ok(_)) = body.next().await {}
            }
            std::future::pending::<()>().await;
        };
        tokio::select! { _ = send_backlog => {}, () = discard_request => {} }
        drop(permit);
    });
    Body::from_stream(stream::poll_fn(move |context| receiver.poll_recv(context)).map(Ok::<_, !>))
}

/// Passes lines on until they end or cannot be kept. Returns what must follow the backlog.
async fn forward(
    app: &App,
    lines: impl Stream<Item = Vec<u8>>,
    backlog: &mut Backlog,
    sender: &mpsc::Sender<Vec<u8>>,
) -> Vec<u8> {
    let (mut lines, limits) = (std::pin::pin!(lines), &app.service.limits);
    let patience = Duration::from_secs_f64(limits.stall_seconds).min(Duration::from_secs(5));
    let (mut unsent, cause) = loop {
        let is_full = backlog.written > limits.unread_answer_bytes;
        tokio::select! {
            biased;
            slot = sender.reserve(), if !backlog.is_empty() => match (slot, backlog.pop().await) {
                (Ok(slot), Ok(piece)) => slot.send(piece),
                _ => return Vec::new(),
            },
            next = lines.next(), if !is_full => {
                let Some(bytes) = next else { return Vec::new() };
                if backlog.is_empty() && let Ok(slot) = timeout(GRACE, sender.reserve()).await {
                    let Ok(slot) = slot else { return Vec::new() };
                    slot.send(bytes);
                } else if let Err(error) = backlog.push(app, &bytes).await {
                    break (bytes, format!("unread answers cannot be kept ({error})"));
                }
            }
            () = async { tokio::time::sleep(patience).await }, if is_full => {
                break (Vec::new(), format!("more than {} bytes of answers are unread", limits.unread_answer_bytes));
            }
        }
    };
    let error = Code::AnswersNotRead
        .because(format!("{cause}; read while you send, send less at once, or raise limits.unread_answer_bytes"));
    unsent.extend(format!("{}\n", serde_json::json!({"error": error})).bytes());
    unsent
}

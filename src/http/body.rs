//! Reads request bodies within their limits of size and time.

use std::io;
use std::pin::pin;
use std::time::Duration;

use axum::body::{BodyDataStream, HttpBody};
use bytes::{Bytes, BytesMut};
use futures_util::future::Either;
use futures_util::{Stream, StreamExt, TryStreamExt, stream};
use tokio::sync::{OwnedSemaphorePermit, oneshot};
use tokio_util::io::{StreamReader, SyncIoBridge};

use super::call::Call;
use crate::formats::Compression;
use crate::record::excerpt;
use crate::service::{Code, Error, Result, read_in_background, unreadable};

/// A body up to this size needs no share of `limits.buffered_bytes`.
const SMALL_BYTES: usize = 64 << 10;

/// A body that goes back to its request if its reader stops early.
struct Lent(Option<(BodyDataStream, oneshot::Sender<BodyDataStream>)>);

impl Drop for Lent {
    fn drop(&mut self) {
        if let Some((body, owner)) = self.0.take() {
            _ = owner.send(body);
        }
    }
}

impl Call {
    fn compression(&self) -> Result<Option<Compression>> {
        let Some(name) = self.header("content-encoding").filter(|name| !name.eq_ignore_ascii_case("identity")) else {
            return Ok(None);
        };
        let unknown = || {
            Code::UnsupportedMediaType
                .because(format!("the Content-Encoding \"{}\" is not known; use gzip or zstd", excerpt(&name)))
        };
        Compression::named(&name).map(Some).ok_or_else(unknown)
    }

    /// The body's bytes, decompressed, and the way to what is left of it if they are not all read.
    ///
    /// With `may_be_quiet`, a body of no declared length may pause for as long as it likes.
    pub fn body_stream(
        &mut self,
        may_be_quiet: bool,
    ) -> Result<(impl Stream<Item = io::Result<Bytes>> + Send + use<>, oneshot::Receiver<BodyDataStream>)> {
        let (limits, (owner, rest)) = (&self.app.service.limits, oneshot::channel());
        let is_endless = may_be_quiet && self.body.size_hint().exact().is_none();
        let patience = if is_endless { Duration::MAX } else { Duration::from_secs_f64(limits.stall_seconds) };
        let lent = Lent(Some((std::mem::take(&mut self.body).into_data_stream(), owner)));
        let raw = stream::try_unfold((lent, self.app.clone()), move |(mut lent, app)| async move {
            let Some((body, _)) = &mut lent.0 else { return Ok(None) };
            let next = match app.closing.run_until_cancelled(tokio::time::timeout(patience, body.next())).await {
                None => Err(Code::ShuttingDown.because(
                    "the server is shutting down; send the rest later, or all of it under the same Idempotency-Key",
                )),
                Some(Err(_)) => Err(stalled(patience)),
                Some(Ok(next)) => next
                    .transpose()
                    .map_err(|error| Code::InvalidBody.because(format!("the body was cut short ({error})"))),
            };
            Ok(next.map_err(io::Error::other)?.map(|bytes| (bytes, (lent, app))))
        });
        let bytes = match self.compression()? {
            None => Either::Left(raw),
            Some(compression) => {
                let reader = SyncIoBridge::new(StreamReader::new(Box::pin(raw)));
                let ratio = limits.expansion_ratio;
                Either::Right(read_in_background(move || compression.decompress(reader, ratio)))
            }
        };
        Ok((bytes, rest))
    }

    /// The whole body, with its share of the memory for bodies.
    pub async fn whole_body(&mut self) -> Result<(Bytes, Option<OwnedSemaphorePermit>)> {
        let limit = self.app.service.limits.body_bytes;
        let too_large = || {
            Code::BodyTooLarge.because(format!(
                "the body is larger than {limit} bytes; send NDJSON to the /stream path, or raise limits.body_bytes"
            ))
        };
        if self.body.size_hint().lower() > limit as u64 {
            return Err(too_large());
        }
        // Decompressing takes a thread, as it does for a stream.
        let _thread = self.compression()?.map(|_| self.stream_permit()).transpose()?;
        let (mut body, mut share) = (BytesMut::new(), None::<OwnedSemaphorePermit>);
        let mut pieces = pin!(self.body_stream(false)?.0);
        while let Some(piece) = pieces.try_next().await.map_err(unreadable)? {
            if body.len() + piece.len() > limit {
                return Err(too_large());
            } else if body.len() + piece.len() > SMALL_BYTES {
                let overloaded = |_| {
                    Code::Overloaded.because("too many large bodies are in memory; retry later, use a stream, or raise limits.buffered_bytes")
                };
                let more = self.app.buffered.clone().try_acquire_many_owned(piece.len() as u32).map_err(overloaded)?;
                match &mut share {
                    Some(share) => share.merge(more),
                    None => share = Some(more),
                }
            }
            body.extend_from_slice(&piece);
        }
        Ok((body.freeze(), share))
    }

    /// The body as a small JSON value.
    pub async fn json(&mut self) -> Result<serde_json::Value> {
        let (body, _share) = self.whole_body().await?;
        let invalid = |error| {
            Code::Example(crate::record::FaultCode::InvalidJson).because(format!("the body is not valid JSON: {error}"))
        };
        if body.len() > 16 * SMALL_BYTES {
            return Err(Code::BodyTooLarge.because("a spec may have at most 1 MiB"));
        }
        serde_json::from_slice(body.trim_prefix("\u{feff}".as_bytes())).map_err(invalid)
    }
}

fn stalled(patience: Duration) -> Error {
    Code::BodyStalled.because(format!("no more of the body came for {patience:?}; send it without pauses, use a chunked stream, or raise limits.stall_seconds"))
}

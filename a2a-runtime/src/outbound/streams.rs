//! Retries and server-sent events, for the A2A client and the model client.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, SystemTime};

use backon::{BackoffBuilder, ExponentialBuilder};
use bytes::Bytes;
use futures_util::stream::BoxStream;
use futures_util::{StreamExt, TryStreamExt, stream};
use reqwest::Response;
use reqwest::header::{CONTENT_TYPE, RETRY_AFTER};

use super::{TooLarge, next_chunk};
use crate::error::{BoxError, Error, FailureKind};
use crate::protocol::media;

pub(crate) const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(30);

/// The pauses between tries.
pub(crate) fn backoff(retries: usize) -> impl Iterator<Item = Duration> + Send + Sync + use<> {
    let delays = ExponentialBuilder::new()
        .with_min_delay(Duration::from_millis(200))
        .with_max_delay(Duration::from_secs(4));
    delays
        .with_max_times(retries)
        .with_jitter()
        .with_jitter_seed(rand::random())
        .build()
}

/// The pause that a `Retry-After` header asks for, in seconds or as a date.
pub(crate) fn retry_after(response: &Response) -> Option<Duration> {
    let value = response.headers().get(RETRY_AFTER)?.to_str().ok()?.trim();
    let pause = match value.parse() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok()?,
        Err(_) => {
            let date = httpdate::parse_http_date(value).ok()?;
            date.duration_since(SystemTime::now()).ok()?
        }
    };
    Some(pause.min(LONGEST_RETRY_AFTER))
}

pub(crate) fn is_event_stream(response: &Response) -> bool {
    let stated = response
        .headers()
        .get(CONTENT_TYPE)
        .and_then(|value| value.to_str().ok());
    stated.is_some_and(|stated| media::admits(media::EVENT_STREAM, media::essence(stated)))
}

/// The data of each server-sent event.
pub(crate) fn events(
    response: Response,
    limit: usize,
    idle: Duration,
) -> BoxStream<'static, Result<String, BoxError>> {
    // The parser buffers without a limit, so we count the bytes since its last event.
    let buffered = Arc::new(AtomicUsize::new(0));
    let chunks = counted_chunks(response, buffered.clone(), limit, idle)
        .map_err(|cause| Error::caused(FailureKind::Io, "the stream broke", cause));
    sse_stream::SseByteStream::new(chunks)
        .map_err(BoxError::from)
        .try_filter_map(move |event| {
            buffered.store(0, Ordering::Relaxed);
            std::future::ready(match event.data {
                Some(data) if data.len() > limit => Err(TooLarge(limit).into()),
                Some(data) if data.trim().is_empty() => Ok(None),
                data => Ok(data),
            })
        })
        .boxed()
}

/// The pieces of a body, which fail once `buffered` is over the limit.
fn counted_chunks(
    response: Response,
    buffered: Arc<AtomicUsize>,
    limit: usize,
    idle: Duration,
) -> BoxStream<'static, Result<Bytes, BoxError>> {
    let chunks = stream::try_unfold(response, move |mut response| async move {
        let chunk = next_chunk(&mut response, idle).await?;
        Ok(chunk.map(|chunk| (chunk, response)))
    });
    let count = move |chunk: Result<Bytes, BoxError>| {
        let chunk = chunk?;
        if buffered.fetch_add(chunk.len(), Ordering::Relaxed) > limit {
            return Err(TooLarge(limit).into());
        }
        Ok(chunk)
    };
    chunks.map(count).boxed()
}

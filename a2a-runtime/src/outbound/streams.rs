//! Retries and server-sent events, for the A2A client and the model client.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use futures_util::stream::BoxStream;
use futures_util::{StreamExt, TryStreamExt, stream};
use reqwest::Response;
use reqwest::header::{CONTENT_TYPE, RETRY_AFTER};

use super::{TooLarge, next_chunk};
use crate::error::{BoxError, Error, FailureKind};
use crate::protocol::media;

const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(30);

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

pub(crate) fn retry_after(response: &Response) -> Option<Duration> {
    let value = response.headers().get(RETRY_AFTER)?.to_str().ok()?.trim();
    let seconds = value
        .parse()
        .ok()
        .and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    let date = || {
        httpdate::parse_http_date(value)
            .ok()?
            .duration_since(std::time::SystemTime::now())
            .ok()
    };
    Some(seconds.or_else(date)?.min(LONGEST_RETRY_AFTER))
}

pub(crate) fn is_event_stream(response: &Response) -> bool {
    let stated = response
        .headers()
        .get(CONTENT_TYPE)
        .and_then(|value| value.to_str().ok());
    stated.is_some_and(|stated| media::admits(media::EVENT_STREAM, media::essence(stated)))
}

/// The data of each server-sent event. The parser has no size limit of its own.
pub(crate) fn events(
    response: Response,
    limit: usize,
    idle: Duration,
) -> BoxStream<'static, Result<String, BoxError>> {
    let unparsed = Arc::new(AtomicUsize::new(0));
    let chunks = stream::try_unfold(
        (response, unparsed.clone()),
        move |(mut response, unparsed)| async move {
            match next_chunk(&mut response, idle).await? {
                Some(chunk) if unparsed.fetch_add(chunk.len(), Ordering::Relaxed) > limit => {
                    Err(TooLarge(limit).into())
                }
                chunk => Ok::<_, BoxError>(chunk.map(|chunk| (chunk, (response, unparsed)))),
            }
        },
    );
    let chunks =
        Box::pin(chunks.map_err(|cause| Error::caused(FailureKind::Io, "the stream broke", cause)));
    let events = sse_stream::SseByteStream::new(chunks)
        .map_err(BoxError::from)
        .try_filter_map(move |event| {
            unparsed.store(0, Ordering::Relaxed);
            std::future::ready(match event.data {
                Some(data) if data.len() > limit => Err(TooLarge(limit).into()),
                data => Ok(data.filter(|data| !data.trim().is_empty())),
            })
        });
    events.boxed()
}

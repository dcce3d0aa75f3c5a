//! One request and its response on an HTTP/2 connection.

use std::future::poll_fn;
use std::net::SocketAddr;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::{Duration, SystemTime};

use axum::body::{Body, HttpBody};
use axum::http::header::{CONNECTION, CONTENT_LENGTH, DATE, TE, TRANSFER_ENCODING, UPGRADE};
use axum::http::{HeaderMap, HeaderName, Request, Response};
use bytes::Bytes;
use h2::server::SendResponse;
use h2::{Reason, RecvStream, SendStream};
use hyper::body::{Frame, SizeHint};
use tokio::time::timeout;

use crate::serve::connection::activity::{Activity, Counted};
use crate::serve::connection::{App, bounded};

pub(super) async fn serve(
    app: Arc<App>,
    peer: SocketAddr,
    activity: Activity,
    request: Request<RecvStream>,
    mut responder: SendResponse<Bytes>,
) {
    let _open_request = activity.begin_request();
    let declared = declared_length(request.headers());
    let request = request.map(|stream| {
        let wait = (!stream.is_end_stream()).then(|| activity.begin_wait());
        Body::new(RequestBody {
            stream,
            declared,
            _wait: wait,
        })
    });
    let write_timeout = bounded(app.limits.write_timeout);
    let response = tokio::select! {
        biased;
        response = app.respond(request, peer) => response,
        _ = poll_fn(|context| responder.poll_reset(context)) => return,
    };
    let (mut head, body) = response.into_parts();
    adapt_headers(&mut head.headers);
    let head = Response::from_parts(head, ());
    let is_empty = body.is_end_stream();
    if let Ok(mut stream) = responder.send_response(head, is_empty)
        && !is_empty
        && let Err(error) = send_body(&mut stream, body, write_timeout, &activity).await
    {
        stream.send_reset(error.reason().unwrap_or(Reason::INTERNAL_ERROR));
    }
}

fn declared_length(headers: &HeaderMap) -> Option<u64> {
    headers.get(CONTENT_LENGTH)?.to_str().ok()?.parse().ok()
}

/// Does to a response what hyper does in HTTP/1, and drops the headers that HTTP/2 forbids.
fn adapt_headers(headers: &mut HeaderMap) {
    const KEEP_ALIVE: HeaderName = HeaderName::from_static("keep-alive");
    for forbidden in [CONNECTION, KEEP_ALIVE, TE, TRANSFER_ENCODING, UPGRADE] {
        headers.remove(forbidden);
    }
    if let Ok(now) = httpdate::fmt_http_date(SystemTime::now()).try_into() {
        headers.entry(DATE).or_insert(now);
    }
}

async fn send_body(
    stream: &mut SendStream<Bytes>,
    mut body: Body,
    write_timeout: Duration,
    activity: &Activity,
) -> Result<(), h2::Error> {
    loop {
        let next = tokio::select! {
            biased;
            next = poll_fn(|context| Pin::new(&mut body).poll_frame(context)) => next,
            reason = poll_fn(|context| stream.poll_reset(context)) => return Err(reason?.into()),
        };
        let Some(frame) = next else {
            return stream.send_data(Bytes::new(), true);
        };
        let frame = frame.map_err(|_| Reason::INTERNAL_ERROR)?;
        match frame.into_data() {
            Ok(data) => send_data(stream, data, write_timeout, activity).await?,
            Err(frame) => return stream.send_trailers(frame.into_trailers().unwrap_or_default()),
        }
    }
}

/// Hands over only as much as the caller has room for, so that a stream which it does not read
/// waits here, where it can time out.
async fn send_data(
    stream: &mut SendStream<Bytes>,
    mut data: Bytes,
    write_timeout: Duration,
    activity: &Activity,
) -> Result<(), h2::Error> {
    while !data.is_empty() {
        stream.reserve_capacity(data.len());
        while stream.capacity() == 0 {
            let _wait = activity.begin_wait();
            let more_room = poll_fn(|context| stream.poll_capacity(context));
            let Ok(Some(granted)) = timeout(write_timeout, more_room).await else {
                return Err(Reason::CANCEL.into());
            };
            granted?;
        }
        let piece = data.split_to(stream.capacity().min(data.len()));
        stream.send_data(piece, false)?;
    }
    Ok(())
}

struct RequestBody {
    stream: RecvStream,
    /// What is still to come, if the request states its length. `h2` holds it to that.
    declared: Option<u64>,
    _wait: Option<Counted>,
}

impl HttpBody for RequestBody {
    type Data = Bytes;
    type Error = h2::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, h2::Error>>> {
        let Some(data) = ready!(self.stream.poll_data(context)?) else {
            return Poll::Ready(None);
        };
        self.stream.flow_control().release_capacity(data.len())?;
        if let Some(left) = &mut self.declared {
            *left = left.saturating_sub(data.len() as u64);
        }
        Poll::Ready(Some(Ok(Frame::data(data))))
    }

    fn is_end_stream(&self) -> bool {
        self.stream.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.declared.map(SizeHint::with_exact).unwrap_or_default()
    }
}

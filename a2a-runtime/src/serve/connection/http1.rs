//! An HTTP/1 connection.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use axum::body::{Body, HttpBody};
use axum::extract::Request;
use futures_util::FutureExt;
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::rt::{Sleep, Timer};
use hyper::server::conn::http1;
use hyper_util::rt::TokioIo;
use tokio::net::TcpStream;
use tokio::sync::watch;
use tokio::time::timeout;

use super::activity::Activity;
use super::socket::{ReadWatcher, Socket};
use super::{App, BUFFER_BYTES, LAST_WRITES, bounded};

pub(super) async fn serve(
    app: Arc<App>,
    stream: TcpStream,
    peer: SocketAddr,
    activity: Activity,
    mut closing: watch::Receiver<()>,
) {
    let timer = HeaderTimer {
        has_read: Arc::default(),
        read_timeout: bounded(app.limits.read_timeout),
    };
    let socket = Socket::new(
        stream,
        app.limits.write_timeout,
        timer.clone(),
        activity.clone(),
    );
    let mut builder = http1::Builder::new();
    builder
        .timer(timer)
        .header_read_timeout(bounded(app.limits.idle_timeout))
        .max_buf_size(BUFFER_BYTES);
    let service = hyper::service::service_fn(|request: Request<Incoming>| {
        let open_request = activity.begin_request();
        let request = request.map(|body| {
            let wait = (!body.is_end_stream()).then(|| activity.begin_wait());
            Body::new(holding(body, wait))
        });
        app.respond(request, peer)
            .map(|response| Ok::<_, Infallible>(response.map(|body| holding(body, open_request))))
    });
    let mut connection = pin!(builder.serve_connection(TokioIo::new(socket), service));
    tokio::select! {
        biased;
        _ = &mut connection => return,
        _ = closing.changed() => connection.as_mut().graceful_shutdown(),
    }
    let _ = timeout(LAST_WRITES, connection).await;
}

/// The same body, which drops `guard` when it is dropped.
fn holding<B: HttpBody, G>(body: B, guard: G) -> impl HttpBody<Data = B::Data, Error = B::Error> {
    body.map_err(move |error| {
        let _held = &guard;
        error
    })
}

/// hyper has one timeout for both the wait between requests and the reading of headers, and uses
/// its timer for nothing else. This timer gives the wait hyper's deadline, and the headers
/// `read_timeout` from their first byte.
#[derive(Clone)]
struct HeaderTimer {
    /// Whether anything has arrived since the wait began.
    has_read: Arc<AtomicBool>,
    read_timeout: Duration,
}

impl ReadWatcher for HeaderTimer {
    fn on_read(&mut self, _bytes: &[u8]) {
        self.has_read.store(true, Ordering::Relaxed);
    }
}

impl Timer for HeaderTimer {
    fn sleep(&self, duration: Duration) -> Pin<Box<dyn Sleep>> {
        self.sleep_until(Instant::now() + duration)
    }

    /// The wait for the first request, which a new connection has to send at once.
    fn sleep_until(&self, _deadline: Instant) -> Pin<Box<dyn Sleep>> {
        Box::pin(HeaderSleep {
            timer: self.clone(),
            sleep: Box::pin(tokio::time::sleep(self.read_timeout)),
            is_idle: false,
        })
    }

    /// The wait for each later request.
    fn reset(&self, sleep: &mut Pin<Box<dyn Sleep>>, deadline: Instant) {
        if let Some(mut wait) = sleep.as_mut().downcast_mut_pin::<HeaderSleep>() {
            self.has_read.store(false, Ordering::Relaxed);
            wait.is_idle = true;
            wait.sleep.as_mut().reset(deadline.into());
        }
    }
}

struct HeaderSleep {
    timer: HeaderTimer,
    sleep: Pin<Box<tokio::time::Sleep>>,
    is_idle: bool,
}

impl Sleep for HeaderSleep {}

/// hyper polls this after each read that leaves the headers incomplete.
impl Future for HeaderSleep {
    type Output = ();

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<()> {
        if self.is_idle && self.timer.has_read.load(Ordering::Relaxed) {
            self.is_idle = false;
            let deadline = Instant::now() + self.timer.read_timeout;
            self.sleep.as_mut().reset(deadline.into());
        }
        self.sleep.as_mut().poll(context)
    }
}

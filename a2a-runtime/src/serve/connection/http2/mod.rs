//! A cleartext HTTP/2 connection.
//!
//! It stands on `h2` and not on hyper, which would hand a whole answer to a stream that nobody
//! reads, and offers no way to end that stream later.

mod frame_timer;
mod stream;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use tokio::net::TcpStream;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::sleep;

use self::frame_timer::FrameTimer;
use super::activity::Activity;
use super::socket::Socket;
use super::{App, BUFFER_BYTES, LAST_WRITES, bounded};

/// What a caller may send ahead of what we have read, on one stream and on all together.
const WINDOW_BYTES: u32 = 1 << 20;

type Connection = h2::server::Connection<Socket<FrameTimer>, Bytes>;

/// Looks at the first bytes without taking them. HTTP/2 opens with `PRI`, a method that is
/// reserved for this.
pub(super) async fn is_spoken_on(stream: &TcpStream) -> bool {
    const OPENING: &[u8] = b"PRI ";
    let mut start = [0; OPENING.len()];
    while let Ok(length @ 1..) = stream.peek(&mut start).await {
        if !OPENING.starts_with(&start[..length]) {
            return false;
        }
        if length == OPENING.len() {
            return true;
        }
        // The bytes are still there, so another peek at once would spin.
        sleep(Duration::from_millis(50)).await;
    }
    false
}

pub(super) async fn serve(
    app: Arc<App>,
    stream: TcpStream,
    peer: SocketAddr,
    activity: Activity,
    mut closing: watch::Receiver<()>,
) {
    let limits = &app.limits;
    let timer = FrameTimer::new(bounded(limits.read_timeout));
    let handshake = h2::server::Builder::new()
        .max_concurrent_streams(limits.connection_streams)
        .max_header_list_size(BUFFER_BYTES as u32)
        .max_send_buffer_size(BUFFER_BYTES)
        .initial_window_size(WINDOW_BYTES)
        .initial_connection_window_size(WINDOW_BYTES)
        .handshake(Socket::new(
            stream,
            limits.write_timeout,
            timer,
            activity.clone(),
        ));
    let Ok(mut connection) = handshake.await else {
        return;
    };
    // Dropping this ends the streams that are left, as the end of an HTTP/1 connection does.
    let mut streams = JoinSet::new();
    let idle_timeout = bounded(limits.idle_timeout);
    tokio::select! {
        biased;
        end = accept_all(&app, peer, &activity, &mut connection, &mut streams, idle_timeout) => {
            if end == End::Closed {
                return;
            }
        }
        _ = closing.changed() => {}
    }
    // A request may already be on its way, so those that come before the caller has seen the
    // GOAWAY are still served.
    connection.graceful_shutdown();
    let deadline = async {
        // The listener drops its sender once the time for the last writes is up.
        while closing.changed().await.is_ok() {}
    };
    tokio::select! {
        _ = accept_all(&app, peer, &activity, &mut connection, &mut streams, LAST_WRITES) => {}
        () = deadline => {}
    }
}

#[derive(PartialEq)]
enum End {
    Closed,
    /// No stream was open for the whole timeout.
    Idle,
}

async fn accept_all(
    app: &Arc<App>,
    peer: SocketAddr,
    activity: &Activity,
    connection: &mut Connection,
    streams: &mut JoinSet<()>,
    idle_timeout: Duration,
) -> End {
    loop {
        let is_idle = streams.is_empty();
        tokio::select! {
            biased;
            Some(_) = streams.join_next() => {}
            accepted = connection.accept() => {
                let Some(Ok((request, responder))) = accepted else {
                    return End::Closed;
                };
                streams.spawn(stream::serve(app.clone(), peer, activity.clone(), request, responder));
            }
            () = async { sleep(idle_timeout).await }, if is_idle => return End::Idle,
        }
    }
}

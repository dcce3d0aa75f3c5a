//! Serving one connection of our own listener, within the limits on time and size.

mod activity;
mod http1;
#[cfg(feature = "http2")]
mod http2;
mod open;
mod socket;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use tokio::net::TcpStream;
use tokio::sync::watch;

use self::activity::Activity;
pub(super) use self::open::OpenConnections;
use super::listener::App;

/// For the last answers to be written, once a connection is to close.
pub(super) const LAST_WRITES: Duration = Duration::from_secs(2);
/// Bounds the headers of a request, and what a stalled reader keeps buffered.
const BUFFER_BYTES: usize = 128 << 10;

/// Ends with the connection, which is closed gracefully once `closing` changes.
async fn serve(
    app: Arc<App>,
    stream: TcpStream,
    peer: SocketAddr,
    activity: Activity,
    closing: watch::Receiver<()>,
) {
    let _ = stream.set_nodelay(true);
    #[cfg(feature = "http2")]
    {
        let mut closing_early = closing.clone();
        let is_http2 = tokio::select! {
            is_http2 = http2::is_spoken_on(&stream) => is_http2,
            () = tokio::time::sleep(bounded(app.limits.read_timeout)) => return,
            _ = closing_early.changed() => return,
        };
        if is_http2 {
            // Boxed, so that an HTTP/1 connection does not pay for the size of this future.
            return Box::pin(http2::serve(app, stream, peer, activity, closing)).await;
        }
    }
    http1::serve(app, stream, peer, activity, closing).await;
}

/// A timeout may be set to `Duration::MAX`, which would overflow the clock that it is added to.
fn bounded(timeout: Duration) -> Duration {
    timeout.min(Duration::from_secs(365 * 86_400))
}

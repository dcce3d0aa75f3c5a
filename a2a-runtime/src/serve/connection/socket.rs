//! A connection's socket.

use std::io::{self, IoSlice, Write};
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tokio_io_timeout::TimeoutWriter;

use super::activity::{Activity, Counted};
use super::bounded;

/// Up to this size, joining a write's pieces costs less than the kernel's path for several.
const SMALL_WRITE_BYTES: usize = 2048;

/// Sees what a socket reads, to tell a caller that is idle from one that is slow.
pub(super) trait ReadWatcher: Unpin {
    fn on_read(&mut self, bytes: &[u8]);

    /// Asked when there is nothing to read. `true` makes the read fail.
    fn is_overdue(&mut self, _context: &mut Context<'_>) -> bool {
        false
    }
}

/// A TCP stream whose writes time out, and whose reads are watched.
pub(super) struct Socket<W> {
    stream: Pin<Box<TimeoutWriter<TcpStream>>>,
    watcher: W,
    activity: Activity,
    /// While the caller has no room for what we write.
    wait: Option<Counted>,
}

impl<W> Socket<W> {
    pub(super) fn new(
        stream: TcpStream,
        write_timeout: Duration,
        watcher: W,
        activity: Activity,
    ) -> Self {
        let mut stream = TimeoutWriter::new(stream);
        stream.set_timeout(Some(bounded(write_timeout)));
        Self {
            stream: Box::pin(stream),
            watcher,
            activity,
            wait: None,
        }
    }

    fn note_write<T>(&mut self, outcome: Poll<T>) -> Poll<T> {
        if outcome.is_ready() {
            self.activity.note_traffic();
            self.wait = None;
        } else if self.wait.is_none() {
            self.wait = Some(self.activity.begin_wait());
        }
        outcome
    }
}

impl<W: ReadWatcher> AsyncRead for Socket<W> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let start = buffer.filled().len();
        let outcome = self.stream.as_mut().poll_read(context, buffer);
        if outcome.is_ready() {
            self.activity.note_traffic();
            self.watcher.on_read(&buffer.filled()[start..]);
        } else if self.watcher.is_overdue(context) {
            return Poll::Ready(Err(io::ErrorKind::TimedOut.into()));
        }
        outcome
    }
}

impl<W: Unpin> AsyncWrite for Socket<W> {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        let outcome = self.stream.as_mut().poll_write(context, bytes);
        self.note_write(outcome)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let length: usize = slices.iter().map(|slice| slice.len()).sum();
        if length <= SMALL_WRITE_BYTES {
            let mut joined = [0; SMALL_WRITE_BYTES];
            let length = (&mut joined[..]).write_vectored(slices)?;
            return self.poll_write(context, &joined[..length]);
        }
        let outcome = self.stream.as_mut().poll_write_vectored(context, slices);
        self.note_write(outcome)
    }

    fn is_write_vectored(&self) -> bool {
        self.stream.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.stream.as_mut().poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.stream.as_mut().poll_shutdown(context)
    }
}

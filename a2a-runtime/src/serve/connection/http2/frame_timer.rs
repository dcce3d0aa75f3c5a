//! The header timeout of HTTP/2. `h2` shows a request only once its headers are whole, so this
//! follows the frames as they arrive.

use std::pin::Pin;
use std::task::Context;
use std::time::Duration;

use tokio::time::{Sleep, sleep};

use crate::serve::connection::socket::ReadWatcher;

// From RFC 9113, sections 3.4, 4.1, 6.2 and 6.10.
const PREFACE_BYTES: usize = 24;
const FRAME_HEADER_BYTES: usize = 9;
const HEADERS: u8 = 0x1;
const CONTINUATION: u8 = 0x9;
const END_HEADERS: u8 = 0x4;

/// Gives each frame `read_timeout` to arrive. The frames of one request's headers count as one.
pub(super) struct FrameTimer {
    read_timeout: Duration,
    /// What has arrived of the next frame's own header.
    frame_header: Vec<u8>,
    payload_left: usize,
    headers_continue: bool,
    deadline: Option<Pin<Box<Sleep>>>,
}

impl FrameTimer {
    pub(super) fn new(read_timeout: Duration) -> Self {
        Self {
            read_timeout,
            frame_header: Vec::with_capacity(FRAME_HEADER_BYTES),
            payload_left: PREFACE_BYTES,
            headers_continue: false,
            deadline: None,
        }
    }

    fn is_between_frames(&self) -> bool {
        self.frame_header.is_empty() && self.payload_left == 0 && !self.headers_continue
    }

    /// Returns how many of the bytes belong to the frame's header.
    fn read_frame_header(&mut self, bytes: &[u8]) -> usize {
        let missing = FRAME_HEADER_BYTES - self.frame_header.len();
        let taken = missing.min(bytes.len());
        self.frame_header.extend_from_slice(&bytes[..taken]);
        if let [high, middle, low, kind, flags, _, _, _, _] = self.frame_header[..] {
            self.payload_left = u32::from_be_bytes([0, high, middle, low]) as usize;
            let has_headers = matches!(kind, HEADERS | CONTINUATION);
            self.headers_continue = has_headers && flags & END_HEADERS == 0;
            self.frame_header.clear();
        }
        taken
    }
}

impl ReadWatcher for FrameTimer {
    fn on_read(&mut self, mut bytes: &[u8]) {
        while !bytes.is_empty() {
            if self.payload_left == 0 {
                bytes = &bytes[self.read_frame_header(bytes)..];
            }
            let skipped = self.payload_left.min(bytes.len());
            self.payload_left -= skipped;
            bytes = &bytes[skipped..];
            if self.is_between_frames() {
                self.deadline = None;
            }
        }
    }

    fn is_overdue(&mut self, context: &mut Context<'_>) -> bool {
        if self.is_between_frames() {
            return false;
        }
        let deadline = self
            .deadline
            .get_or_insert_with(|| Box::pin(sleep(self.read_timeout)));
        deadline.as_mut().poll(context).is_ready()
    }
}

//! A token of four bytes that tells its reader when it was written, and its place in the stream.

use std::time::{Duration, SystemTime};

/// The time between two tokens of a paced stream.
pub const PAUSE: Duration = Duration::from_millis(20);
/// The length of a token.
pub const BYTES: usize = 4;

const DIGITS: &[u8] = b"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";
const BASE: usize = DIGITS.len();
const TICK: Duration = Duration::from_micros(100);
/// Three digits hold the time, which so wraps after 23 s.
const TICKS: usize = BASE * BASE * BASE;

/// The token at `index`, written now.
pub fn new(index: usize) -> String {
    let now = ticks();
    let places = [index, now / BASE / BASE, now / BASE, now];
    String::from_iter(places.map(|place| char::from(DIGITS[place % BASE])))
}

/// How long ago `token` was written, or `None` if it does not belong at `index`.
pub fn age(token: &[u8], index: usize) -> Option<Duration> {
    let (place, time) = token.split_first()?;
    if token.len() != BYTES || *place != DIGITS[index % BASE] {
        return None;
    }
    let mut written = 0;
    for digit in time {
        written = written * BASE + DIGITS.binary_search(digit).ok()?;
    }
    Some(TICK * ((ticks() + TICKS - written) % TICKS) as u32)
}

fn ticks() -> usize {
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    (now.as_micros() / TICK.as_micros() % TICKS as u128) as usize
}

//! Writing JSON. serde_json escapes text a byte at a time, which is a third of a large send's
//! cost, so the content of parts is escaped with SIMD instead.

use std::cell::Cell;
use std::io;

use serde::{Serialize, Serializer};
use serde_json::ser::Formatter;

/// Text up to this length is left to serde_json.
const SHORT_TEXT_BYTES: usize = 64;

thread_local! {
    /// Set while [`write`] runs. A formatter is never handed a whole string, only whole bytes, so
    /// long text poses as bytes when ours is in use.
    static TAKES_BYTES: Cell<bool> = const { Cell::new(false) };
}

/// Text that may be long. To any other serializer it is a plain string.
pub(crate) struct LongText<'a>(pub(crate) &'a str);

impl Serialize for LongText<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if self.0.len() > SHORT_TEXT_BYTES && TAKES_BYTES.get() {
            serializer.serialize_bytes(self.0.as_bytes())
        } else {
            serializer.serialize_str(self.0)
        }
    }
}

/// Writes bytes as the string that they spell.
struct BytesAsText;

impl Formatter for BytesAsText {
    fn write_byte_array<W: ?Sized + io::Write>(
        &mut self,
        out: &mut W,
        bytes: &[u8],
    ) -> io::Result<()> {
        let mut rest = str::from_utf8(bytes).map_err(io::Error::other)?;
        let mut escaped = Vec::new();
        out.write_all(b"\"")?;
        // In pieces, because the escaper reserves six times its input.
        while !rest.is_empty() {
            let (piece, after) = rest.split_at(rest.floor_char_boundary(4096));
            rest = after;
            escaped.clear();
            json_escape_simd::escape_into(piece, &mut escaped);
            // The escaper puts quotes around each piece.
            out.write_all(&escaped[1..escaped.len() - 1])?;
        }
        out.write_all(b"\"")
    }
}

/// Appends one of our own types, whose `Serialize` cannot fail.
pub(crate) fn write(out: &mut Vec<u8>, value: &(impl Serialize + ?Sized)) {
    TAKES_BYTES.set(true);
    let mut serializer = serde_json::Serializer::with_formatter(out, BytesAsText);
    let written = value.serialize(&mut serializer);
    TAKES_BYTES.set(false);
    debug_assert!(written.is_ok());
}

pub(crate) fn to_vec(value: &(impl Serialize + ?Sized)) -> Vec<u8> {
    let mut out = Vec::with_capacity(256);
    write(&mut out, value);
    out
}

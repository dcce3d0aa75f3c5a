//! Writing JSON. serde_json escapes text a byte at a time, which is a third of a large send's
//! cost, so the content of parts is escaped with SIMD instead. Ids take the same way, because they
//! are half of a small send's answer.

use std::cell::Cell;
use std::io;

use serde::{Serialize, Serializer};
use serde_json::ser::Formatter;

/// Text up to this length is left to serde_json.
const SHORT_TEXT_BYTES: usize = 16;
/// Text up to this length is first looked at whole, because it seldom needs any escape.
const ID_BYTES: usize = 64;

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

/// For `serialize_with` on an id.
pub(crate) fn id<S: Serializer>(id: &str, serializer: S) -> Result<S::Ok, S::Error> {
    LongText(id).serialize(serializer)
}

/// For `serialize_with` on an id that may be missing.
pub(crate) fn optional_id<S: Serializer>(
    id: &Option<String>,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    id.as_deref().map(LongText).serialize(serializer)
}

/// It does not stop at the first find, so that the compiler can use SIMD.
fn needs_escape(bytes: &[u8]) -> bool {
    let is_special = |byte: u8| byte < b' ' || byte == b'"' || byte == b'\\';
    bytes
        .iter()
        .fold(false, |found, byte| found | is_special(*byte))
}

/// Writes bytes as the string that they spell.
struct BytesAsText;

impl Formatter for BytesAsText {
    fn write_byte_array<W: ?Sized + io::Write>(
        &mut self,
        out: &mut W,
        bytes: &[u8],
    ) -> io::Result<()> {
        if bytes.len() <= ID_BYTES && !needs_escape(bytes) {
            out.write_all(b"\"")?;
            out.write_all(bytes)?;
            return out.write_all(b"\"");
        }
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_of_any_length_is_written_as_serde_json_writes_it() {
        let specials = (0..=0x7f).map(char::from).chain(['é', '\u{2028}', '🦀']);
        for special in specials {
            for length in [0, 15, 16, 17, 35, 62, 63, 64, 65, 4095] {
                let text = format!("{}{special}", "a".repeat(length));
                assert_eq!(to_vec(&LongText(&text)), to_vec(&text), "{text:?}");
            }
        }
    }
}

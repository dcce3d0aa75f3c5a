//! Reading PEM as it comes out of files, variables and secret stores.

use rustls_pki_types::pem::PemObject;

/// The first section of this kind. The text may be indented or in quotes, and may have `\n` in
/// place of its line breaks, as in a key that was copied out of JSON.
pub(super) fn read<T: PemObject>(pem: &[u8]) -> Option<T> {
    let text = str::from_utf8(pem).ok()?;
    let text = text.replace("\\r", "").replace("\\n", "\n");
    let is_padding = |letter: char| letter.is_whitespace() || "\"'\u{feff}".contains(letter);
    let mut tidy = String::new();
    for line in text.lines() {
        tidy.push_str(line.trim_matches(is_padding));
        tidy.push('\n');
    }
    T::from_pem_slice(tidy.as_bytes()).ok()
}

//! What a setting's value may be.
//!
//! The checks are `const`, so that the attributes report the same faults at compile time. That is
//! why they work on bytes, with `while` loops.

use crate::error::Error;

/// What a value should be like, if it is not.
pub(crate) type Advice = Option<&'static str>;

/// Applies one of the checks at start-up, to the setting with this name.
pub(crate) fn check(name: &str, value: &str, rule: fn(&str) -> Advice) -> Result<(), Error> {
    let Some(advice) = rule(value) else {
        return Ok(());
    };
    // What stands before an `@` may be a password.
    let shown = match value.rsplit_once('@') {
        Some((_, rest)) => format!("…@{rest}"),
        None => value.into(),
    };
    Err(Error::setting(name, &shown, advice))
}

/// Checks a tape mode.
pub const fn tape_mode(value: &str) -> Advice {
    if value.eq_ignore_ascii_case("auto") || value.eq_ignore_ascii_case("fixed") {
        return None;
    }
    Some("a tape mode is \"auto\" or \"fixed\"")
}

/// Checks an agent's id or a tenant, which stand in paths.
pub const fn id(value: &str) -> Advice {
    if is_word(value.as_bytes(), b"-_") && value.len() <= 100 {
        return None;
    }
    Some("an id has 1 to 100 ASCII letters, digits, `-` and `_`")
}

/// Checks a mount path.
pub const fn mount_path(value: &str) -> Advice {
    let path = value.as_bytes();
    if is_word(path, b"/-_.~") && !has_empty_or_dotted_segment(path) {
        return None;
    }
    Some(
        "a mount path is like \"/a2a/invoke\": ASCII letters, digits and `-_.~`, with no empty or \
         dotted segment",
    )
}

/// Checks the address of a page or an image.
pub const fn url(value: &str) -> Advice {
    if is_http_url(value.as_bytes()) {
        return None;
    }
    Some("a URL is like \"https://example.com/path\", with no spaces and no password")
}

/// Checks the address that callers send requests to.
pub const fn public_url(value: &str) -> Advice {
    if is_http_url(value.as_bytes()) && !contains_any(value.as_bytes(), b"?#") {
        return None;
    }
    Some("a public URL is like \"https://example.com/invoke\", with no spaces, password or query")
}

/// Checks a media type.
pub const fn media_type(value: &str) -> Advice {
    let essence = split_before_any(value.as_bytes(), b";").0.trim_ascii();
    let is_valid = match split_before_any(essence, b"/") {
        (b"*", b"/*") => true,
        // dmr-devkit writes `text` for plain text.
        (family, []) => family.eq_ignore_ascii_case(b"text"),
        (family, b"/*") => is_word(family, b"-"),
        (family, [_slash, subtype @ ..]) => is_word(family, b"-") && is_word(subtype, b"!#$&^_.+-"),
    };
    if is_valid {
        return None;
    }
    Some("a media type is like \"text/plain\", \"image/*\" or \"*/*\"")
}

const fn is_http_url(url: &[u8]) -> bool {
    let (scheme, rest) = split_before_any(url, b":");
    let is_http = scheme.eq_ignore_ascii_case(b"http") || scheme.eq_ignore_ascii_case(b"https");
    let [b':', b'/', b'/', rest @ ..] = rest else {
        return false;
    };
    let host = split_before_any(rest, b"/?#").0;
    let has_host = !matches!(host, [] | [b':', ..]);
    is_http && has_host && !contains_any(host, b"@") && !contains_any(url, b" \t\r\n\"<>\\")
}

const fn has_empty_or_dotted_segment(mut path: &[u8]) -> bool {
    if let [b'.', ..] = path {
        return true;
    }
    while let [_, rest @ ..] = path {
        if let [b'/', b'/' | b'.', ..] = path {
            return true;
        }
        path = rest;
    }
    false
}

/// Whether the text is not empty and has only ASCII letters, digits and these marks.
const fn is_word(text: &[u8], marks: &[u8]) -> bool {
    let mut index = 0;
    while index < text.len() {
        if !text[index].is_ascii_alphanumeric() && !contains(marks, text[index]) {
            return false;
        }
        index += 1;
    }
    !text.is_empty()
}

/// The second half starts with the first of these bytes, and is empty if the text has none.
const fn split_before_any<'a>(text: &'a [u8], stops: &[u8]) -> (&'a [u8], &'a [u8]) {
    let mut index = 0;
    while index < text.len() && !contains(stops, text[index]) {
        index += 1;
    }
    text.split_at(index)
}

const fn contains_any(text: &[u8], bytes: &[u8]) -> bool {
    !split_before_any(text, bytes).1.is_empty()
}

const fn contains(mut text: &[u8], byte: u8) -> bool {
    while let [first, rest @ ..] = text {
        if *first == byte {
            return true;
        }
        text = rest;
    }
    false
}

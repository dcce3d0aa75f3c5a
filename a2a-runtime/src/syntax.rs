//! What a setting's value may be. Each check returns what is allowed if the value is not.
//!
//! They are `const`, so that the attributes report the same faults at compile time.

type Fault = Option<&'static str>;

const fn unless(sound: bool, allowed: &'static str) -> Fault {
    if sound { None } else { Some(allowed) }
}

const fn starts_with(text: &[u8], start: &[u8]) -> bool {
    matches!(text.split_at_checked(start.len()), Some((head, _)) if head.eq_ignore_ascii_case(start))
}

const fn holds(set: &[u8], byte: u8) -> bool {
    span(set, &[byte]) < set.len()
}

/// The length of the text before the first of these bytes.
const fn span(text: &[u8], stops: &[u8]) -> usize {
    let mut at = 0;
    while at < text.len() {
        let mut stop = 0;
        while stop < stops.len() {
            if text[at] == stops[stop] {
                return at;
            }
            stop += 1;
        }
        at += 1;
    }
    at
}

/// Whether the text is not empty and has only ASCII letters, digits and these marks.
const fn is_word(mut text: &[u8], marks: &[u8]) -> bool {
    while let [byte, rest @ ..] = text {
        if !byte.is_ascii_alphanumeric() && !holds(marks, *byte) {
            return false;
        }
        if rest.is_empty() {
            return true;
        }
        text = rest;
    }
    false
}

/// Checks a tape mode.
pub const fn tape_mode(value: &str) -> Fault {
    let sound = value.eq_ignore_ascii_case("auto") || value.eq_ignore_ascii_case("fixed");
    unless(sound, "a tape mode is \"auto\" or \"fixed\"")
}

/// Checks an agent's id or a tenant, which stand in paths.
pub const fn id(value: &str) -> Fault {
    let sound = is_word(value.as_bytes(), b"-_") && value.len() <= 100;
    unless(
        sound,
        "an id has 1 to 100 ASCII letters, digits, `-` and `_`",
    )
}

/// Checks a mount path.
pub const fn mount_path(value: &str) -> Fault {
    let mut rest = value.as_bytes();
    let mut sound = is_word(rest, b"/-_.~");
    while let [_, tail @ ..] = rest {
        sound &= !matches!(rest, [b'/', b'/' | b'.', ..]);
        rest = tail;
    }
    unless(
        sound && !starts_with(value.as_bytes(), b"."),
        "a mount path is like \"/a2a/invoke\": ASCII letters, digits and `-_.~`, with no empty or dotted segment",
    )
}

/// Checks the address of a page or an image.
pub const fn url(value: &str) -> Fault {
    let text = value.as_bytes();
    let scheme = if starts_with(text, b"https://") { 8 } else { 7 };
    let mut sound = scheme == 8 || starts_with(text, b"http://");
    if sound {
        let rest = text.split_at(scheme).1;
        let host = rest.split_at(span(rest, b"/?#")).0;
        sound = !matches!(host, [] | [b':', ..]) && !holds(host, b'@');
        sound &= span(text, b" \t\r\n\"<>\\") == text.len();
    }
    unless(
        sound,
        "a URL is like \"https://example.com/path\", with no spaces and no password",
    )
}

/// Checks the address that callers send requests to.
pub const fn public_url(value: &str) -> Fault {
    let sound = url(value).is_none() && span(value.as_bytes(), b"?#") == value.len();
    unless(
        sound,
        "a public URL is like \"https://example.com/invoke\", with no spaces, password or query",
    )
}

/// Checks a media type.
pub const fn media_type(value: &str) -> Fault {
    let text = value.as_bytes();
    let essence = text.split_at(span(text, b";")).0.trim_ascii();
    let sound = match essence.split_at(span(essence, b"/")) {
        (b"*", b"/*") => true,
        (family, []) => family.eq_ignore_ascii_case(b"text"),
        (family, [_, kind @ ..]) => {
            is_word(family, b"-") && (matches!(kind, b"*") || is_word(kind, b"!#$&^_.+-"))
        }
    };
    unless(
        sound,
        "a media type is like \"text/plain\", \"image/*\" or \"*/*\"",
    )
}

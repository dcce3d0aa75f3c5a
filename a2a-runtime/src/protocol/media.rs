//! Matching media types.

pub(crate) const TEXT: &str = "text/plain";
pub(crate) const JSON: &str = "application/json";
pub(crate) const A2A_JSON: &str = "application/a2a+json";
pub(crate) const BINARY: &str = "application/octet-stream";
pub(crate) const EVENT_STREAM: &str = "text/event-stream";
pub(crate) const ANY: &str = "*/*";

/// The type without its parameters. dmr-devkit writes `text` for plain text.
pub(crate) fn essence(media_type: &str) -> &str {
    let parameters = media_type.bytes().position(|byte| byte == b';');
    let essence = media_type[..parameters.unwrap_or(media_type.len())].trim_ascii();
    if essence.eq_ignore_ascii_case("text") {
        TEXT
    } else {
        essence
    }
}

/// Whether a listed mode takes a media type. `text/plain` stands for all text.
pub(crate) fn admits(listed: &str, media_type: &str) -> bool {
    let family = if listed == TEXT {
        Some("text")
    } else {
        listed.strip_suffix("/*")
    };
    match family {
        Some("*") => true,
        Some(family) => media_type
            .split_once('/')
            .is_some_and(|(own, _)| own.eq_ignore_ascii_case(family)),
        None => listed.eq_ignore_ascii_case(media_type),
    }
}

pub(crate) fn any_admits(listed: &[String], media_type: &str) -> bool {
    listed.iter().any(|mode| admits(mode, media_type))
}

/// Adds the modes that the list lacks, in their plain form.
pub(crate) fn extend(list: &mut Vec<String>, more: impl IntoIterator<Item = impl AsRef<str>>) {
    for mode in more {
        let mode = essence(mode.as_ref()).to_ascii_lowercase();
        if !list.contains(&mode) {
            list.push(mode);
        }
    }
}

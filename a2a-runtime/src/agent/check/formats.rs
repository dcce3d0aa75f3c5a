//! The values of `format` that are enforced on strings. JSON Schema makes any other a mere hint.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::sync::LazyLock;

use regex_lite::Regex;

/// An example of the format, if the text does not have it.
pub(super) fn example_unless_met(format: &str, text: &str) -> Option<&'static str> {
    let (is_met, example) = match format {
        "date" => (is_date(text), "2027-03-05"),
        "time" => (TIME.is_match(text), "09:30:00Z"),
        "date-time" => (is_date_time(text), "2027-03-05T09:30:00Z"),
        "duration" => (is_duration(text), "P1DT2H30M"),
        "uuid" => (is_uuid(text), "67e55044-10b1-426f-9247-bb680e5fe0c8"),
        "email" => (is_email(text), "name@example.com"),
        "hostname" => (text.is_ascii() && is_domain(text), "example.com"),
        "uri" => (URI.is_match(text), "https://example.com/path"),
        "ip" => (text.parse::<IpAddr>().is_ok(), "192.0.2.1"),
        "ipv4" => (text.parse::<Ipv4Addr>().is_ok(), "192.0.2.1"),
        "ipv6" => (text.parse::<Ipv6Addr>().is_ok(), "2001:db8::1"),
        _ => return None,
    };
    if is_met { None } else { Some(example) }
}

fn regex(pattern: &str) -> Regex {
    Regex::new(pattern).expect("the patterns of this file are valid")
}

static DATE: LazyLock<Regex> = LazyLock::new(|| regex(r"^\d{4}-\d\d-\d\d$"));

/// RFC 3339's `full-time`, which has an offset.
static TIME: LazyLock<Regex> = LazyLock::new(|| {
    let hour_and_minute = r"([01]\d|2[0-3]):[0-5]\d";
    regex(&format!(
        r"^{hour_and_minute}:([0-5]\d|60)(\.\d+)?([Zz]|[+-]{hour_and_minute})$"
    ))
});

/// ISO 8601, with the sign and the fraction that Rust's time crates write.
static DURATION: LazyLock<Regex> =
    LazyLock::new(|| regex(r"^-?P(\d+Y)?(\d+M)?(\d+W)?(\d+D)?(T(\d+H)?(\d+M)?(\d+(\.\d+)?S)?)?$"));

/// Letters beyond ASCII pass, since people copy addresses as their browser shows them.
static URI: LazyLock<Regex> =
    LazyLock::new(|| regex(r#"^[A-Za-z][A-Za-z0-9+.-]*:[^\x00-\x20\x7f"<>\\]*$"#));

/// What comes before the `@`: words with dots between them, or a quoted string.
static MAILBOX: LazyLock<Regex> = LazyLock::new(|| {
    let word = r#"[^\x00-\x20\x7f"(),.:;<>@\[\\\]]+"#;
    regex(&format!(r#"^({word}(\.{word})*|"[ !#-\[\]-~]*")$"#))
});

fn is_date(text: &str) -> bool {
    // jiff knows the calendar, but also reads other forms.
    DATE.is_match(text) && text.parse::<jiff::civil::Date>().is_ok()
}

fn is_date_time(text: &str) -> bool {
    text.split_once(['T', 't', ' '])
        .is_some_and(|(date, time)| is_date(date) && TIME.is_match(time))
}

fn is_duration(text: &str) -> bool {
    DURATION.is_match(text) && !text.ends_with(['P', 'T'])
}

fn is_uuid(text: &str) -> bool {
    text.parse::<uuid::fmt::Hyphenated>().is_ok()
}

fn is_email(text: &str) -> bool {
    text.rsplit_once('@')
        .is_some_and(|(mailbox, domain)| is_domain(domain) && MAILBOX.is_match(mailbox))
}

fn is_domain(text: &str) -> bool {
    let is_label = |label: &str| {
        (1..=63).contains(&label.len())
            && !label.starts_with('-')
            && !label.ends_with('-')
            && label.chars().all(|it| it.is_alphanumeric() || it == '-')
    };
    text.len() <= 253 && text.split('.').all(is_label)
}

//! Times and ids.

use std::fmt;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use jiff::fmt::temporal::DateTimePrinter;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use uuid::Uuid;

/// A moment, in microseconds since the Unix epoch. On the wire it is RFC 3339 in milliseconds.
///
/// It converts to and from [`SystemTime`]:
///
/// ```
/// # use a2a_runtime::Timestamp;
/// # use std::time::{Duration, SystemTime};
/// let moment = SystemTime::UNIX_EPOCH + Duration::from_secs(86_400);
/// let timestamp = Timestamp::from(moment);
/// assert_eq!(timestamp.to_string(), "1970-01-02T00:00:00.000Z");
/// assert_eq!(SystemTime::from(timestamp), moment);
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[expect(
    clippy::exhaustive_structs,
    reason = "it will only ever be this number"
)]
pub struct Timestamp(pub i64);

impl Timestamp {
    pub(crate) fn minus(self, span: Duration) -> Self {
        Self(self.0.saturating_sub(micros(span)))
    }

    pub(crate) fn plus(self, span: Duration) -> Self {
        Self(self.0.saturating_add(micros(span)))
    }

    pub(crate) fn since(self, earlier: Self) -> Duration {
        Duration::from_micros(u64::try_from(self.0.saturating_sub(earlier.0)).unwrap_or(0))
    }

    fn to_rfc3339(self) -> String {
        static PRINTER: DateTimePrinter = DateTimePrinter::new().precision(Some(3));
        PRINTER.timestamp_to_string(&jiff::Timestamp::from_microsecond(self.0).unwrap_or_default())
    }
}

pub(crate) fn micros(span: Duration) -> i64 {
    i64::try_from(span.as_micros()).unwrap_or(i64::MAX)
}

/// Drops what is finer than a microsecond.
impl From<SystemTime> for Timestamp {
    fn from(time: SystemTime) -> Self {
        match time.duration_since(UNIX_EPOCH) {
            Ok(after) => Self(micros(after)),
            Err(before) => Self(-micros(before.duration())),
        }
    }
}

/// A moment that the platform's clock cannot hold, as on Windows one before 1601, gives the epoch.
impl From<Timestamp> for SystemTime {
    fn from(timestamp: Timestamp) -> Self {
        let distance = Duration::from_micros(timestamp.0.unsigned_abs());
        let time = if timestamp.0 < 0 {
            UNIX_EPOCH.checked_sub(distance)
        } else {
            UNIX_EPOCH.checked_add(distance)
        };
        time.unwrap_or(UNIX_EPOCH)
    }
}

impl fmt::Display for Timestamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.to_rfc3339())
    }
}

impl Serialize for Timestamp {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        super::json::LongText(&self.to_rfc3339()).serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Timestamp {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let parsed: Result<jiff::Timestamp, _> = String::deserialize(deserializer)?.parse();
        parsed
            .map(|time| Self(time.as_microsecond()))
            .map_err(de::Error::custom)
    }
}

/// A UUIDv7 whose 74 free bits all come from a CSPRNG: without authentication an id is the only
/// secret.
pub(crate) fn new_id(at: Timestamp) -> Uuid {
    let millis = u64::try_from(at.0 / 1000).unwrap_or(0);
    uuid::Builder::from_unix_timestamp_millis(millis, &rand::random()).into_uuid()
}

/// Ids begin with their time, so comparing with this one tells an id's age.
pub(crate) fn first_id_at(at: Timestamp) -> Uuid {
    Uuid::from_u128(u128::try_from(at.0 / 1000).unwrap_or(0) << 80)
}

pub(crate) fn id_text(id: Uuid) -> String {
    id.hyphenated()
        .encode_lower(&mut Uuid::encode_buffer())
        .to_owned()
}

pub(crate) fn fresh_id() -> String {
    id_text(new_id(SystemTime::now().into()))
}

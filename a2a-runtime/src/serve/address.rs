//! From the `addr` setting, and the `PORT` that hosting platforms set, to a socket address.

use std::net::{IpAddr, SocketAddr};

use tokio::net::lookup_host;

use crate::environment::variable;
use crate::error::Error;

pub(super) const ADDR_SETTING: &str = "the address (`addr`, A2A_ADDR)";
const DEFAULT_PORT: u16 = 8080;
/// It has a port, so `PORT` alone changes nothing. That variable may be meant for another server
/// in the same program.
const DEFAULT_ADDR: &str = "127.0.0.1:8080";
const ALLOWED: &str = "an address is like \"127.0.0.1:8080\", or \":8080\" for all interfaces; \
                       one with no port, like \"0.0.0.0\", takes PORT";

/// `from_builder` wins over the environment.
pub(super) async fn resolve(from_builder: Option<String>) -> Result<SocketAddr, Error> {
    let given = match from_builder {
        Some(given) => given,
        None => variable("A2A_ADDR")?.unwrap_or_else(|| DEFAULT_ADDR.into()),
    };
    let given = given.trim();
    let invalid = || Error::setting(ADDR_SETTING, given, ALLOWED);
    let (host, port) = split(given).ok_or_else(invalid)?;
    let port = match port {
        Some(port) => port,
        None => port_from_environment()?,
    };
    let found = lookup_host((host, port)).await.map_err(|_| invalid())?;
    let preferring_ipv4 = found.min_by_key(SocketAddr::is_ipv6);
    preferring_ipv4.ok_or_else(invalid)
}

/// The host, and the port if there is one. `None` if this is no address.
fn split(given: &str) -> Option<(&str, Option<u16>)> {
    // The resolver would take a bare port for an IPv4 address, and 0 for all interfaces.
    if given.bytes().all(|byte| byte.is_ascii_digit()) {
        return None;
    }
    // The colons of an IPv6 address do not start a port.
    if without_brackets(given).parse::<IpAddr>().is_ok() {
        return Some((without_brackets(given), None));
    }
    let (host, port) = given.rsplit_once(':').unwrap_or((given, ""));
    let host = match host {
        "" => "0.0.0.0",
        host => without_brackets(host),
    };
    let port = match port {
        "" => None,
        port => Some(port.parse().ok()?),
    };
    Some((host, port))
}

fn without_brackets(host: &str) -> &str {
    let inner = host
        .strip_prefix('[')
        .and_then(|rest| rest.strip_suffix(']'));
    inner.unwrap_or(host)
}

fn port_from_environment() -> Result<u16, Error> {
    let Some(given) = variable("PORT")? else {
        return Ok(DEFAULT_PORT);
    };
    given
        .parse()
        .map_err(|_| Error::setting("PORT", &given, "a port is a number up to 65535"))
}

#[cfg(test)]
mod tests {
    use super::split;

    #[test]
    fn an_ipv6_address_has_a_port_only_after_its_brackets() {
        assert_eq!(split("::"), Some(("::", None)));
        assert_eq!(split("[::1]"), Some(("::1", None)));
        assert_eq!(split("[::1]:"), Some(("::1", None)));
        assert_eq!(split("[::]:80"), Some(("::", Some(80))));
    }

    #[test]
    fn a_number_or_nothing_is_no_address() {
        for given in ["", "0", "8080"] {
            assert_eq!(split(given), None);
        }
    }
}

//! Keeping webhooks away from addresses that only the server can reach.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;

use http_acl::HttpAcl;
use reqwest::Url;
use reqwest::dns::{Addrs, Name, Resolve, Resolving};

use crate::error::Error;
use crate::outbound::literal_address;

pub(super) const NOT_PUBLIC: &str =
    "is not a public address, and the server does not allow its host by name";

#[derive(Clone)]
pub(super) struct AddressGuard {
    acl: Arc<HttpAcl>,
    allowed_hosts: Arc<[String]>,
}

impl AddressGuard {
    pub(super) fn new(allowed_hosts: &[String]) -> Result<Self, Error> {
        let allowed_hosts = allowed_hosts.iter().map(|host| normalize_host(host.trim()));
        Ok(Self {
            acl: Arc::new(HttpAcl::builder().ip_acl_default(true).build()),
            allowed_hosts: allowed_hosts.collect::<Result<_, _>>()?,
        })
    }

    fn allows(&self, host: &str) -> bool {
        self.allowed_hosts.iter().any(|allowed| allowed == host)
    }

    fn is_public(&self, address: IpAddr) -> bool {
        let address = match address.to_canonical() {
            // NAT64, and the old IPv4-compatible form, lead to the address in their last bytes.
            IpAddr::V6(long)
                if matches!(
                    long.segments(),
                    [0x64, 0xff9b, 0, 0, 0, 0, ..] | [0, 0, 0, 0, 0, 0, ..]
                ) =>
            {
                Ipv4Addr::from_bits(long.to_bits() as u32).into()
            }
            address => address,
        };
        !address.is_multicast() && self.acl.is_ip_allowed(&address).is_allowed()
    }

    /// A literal address never reaches the resolver, so it is checked here.
    pub(super) fn refuses_literal(&self, url: &Url) -> bool {
        !self.allows(url.host_str().unwrap_or_default())
            && literal_address(url).is_some_and(|address| !self.is_public(address))
    }

    /// `None` if the name leads to an address that is not allowed.
    pub(super) async fn look_up(&self, host: &str) -> std::io::Result<Option<Vec<SocketAddr>>> {
        let found: Vec<_> = tokio::net::lookup_host((host, 0)).await?.collect();
        let all_public = found.iter().all(|address| self.is_public(address.ip()));
        Ok((all_public || self.allows(host)).then_some(found))
    }
}

/// Spells an allowed host as a parsed URL would.
fn normalize_host(given: &str) -> Result<String, Error> {
    const ALLOWED: &str =
        "a host is like \"hooks.internal\" or \"10.0.0.5\", with no port, path or wildcard";
    let host = match given.parse::<Ipv6Addr>() {
        Ok(address) => format!("[{address}]"),
        Err(_) => given.to_owned(),
    };
    // We add a port of our own, so a host that already has one does not parse.
    if let Ok(url) = Url::parse(&format!("http://{host}:1"))
        && url.port() == Some(1)
        && !given.contains(['@', '*', '/'])
        && let Some(host) = url.host_str()
    {
        return Ok(host.to_owned());
    }
    Err(Error::setting("`allow_host`", given, ALLOWED))
}

/// Checks the very addresses that a connection will use, so that changing DNS later gains nothing.
impl Resolve for AddressGuard {
    fn resolve(&self, name: Name) -> Resolving {
        let guard = self.clone();
        Box::pin(async move {
            let found = guard
                .look_up(name.as_str())
                .await?
                .ok_or_else(|| format!("the host {NOT_PUBLIC}"))?;
            Ok(Box::new(found.into_iter()) as Addrs)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn refuses(host: &str) -> bool {
        let url = format!("http://{host}/").parse().unwrap();
        AddressGuard::new(&[]).unwrap().refuses_literal(&url)
    }

    #[test]
    fn addresses_that_are_not_public_are_refused_in_every_spelling() {
        let hosts = "127.0.0.1 127.1 2130706433 0x7f.1 0177.0.0.1 0.0.0.0 10.1.2.3 172.16.0.1 192.168.1.1 169.254.169.254 \
            100.64.0.1 198.18.0.1 224.0.0.1 255.255.255.255 [::1] [::] [fe80::1] [fd00::1] [ff02::1] [::ffff:10.0.0.1] \
            [::10.0.0.1] [64:ff9b::a00:1] [2002:a00:1::]";
        for host in hosts.split_whitespace() {
            assert!(refuses(host), "{host}");
        }
    }

    #[test]
    fn public_addresses_pass() {
        for host in [
            "93.184.216.34",
            "172.32.0.1",
            "[2606:2800:220:1::1]",
            "[64:ff9b::5db8:d822]",
        ] {
            assert!(!refuses(host), "{host}");
        }
    }
}

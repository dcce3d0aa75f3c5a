//! Which user of this machine a connection comes from, where the system tells.
//!
//! A program that held our port while we were down may have learned the key from a browser, or may
//! pass that browser's requests on. No secret in the page can tell it from the page.

use std::net::SocketAddr;

/// The other end of a request's connection.
#[derive(Clone, Copy)]
pub(super) struct Peer(pub(super) SocketAddr);

impl Peer {
    /// Whether its socket belongs to someone other than our own user or root, who can read the
    /// key's file anyway. `port` is the one that it has connected to.
    #[cfg(target_os = "linux")]
    pub(super) fn is_another_user(self, port: u16) -> bool {
        use std::os::unix::fs::MetadataExt;

        let Ok(process) = std::fs::metadata("/proc/self") else {
            return false;
        };
        let own_user = process.uid().to_string();
        let from = format!(":{:04X}", self.0.port());
        let to = format!(":{port:04X}");
        for table in ["/proc/net/tcp", "/proc/net/tcp6"] {
            for socket in std::fs::read_to_string(table).unwrap_or_default().lines() {
                let columns: Vec<_> = socket.split_whitespace().collect();
                if let [_, local, remote, _, _, _, _, user, ..] = columns[..]
                    && local.ends_with(&from)
                    && remote.ends_with(&to)
                    && user != own_user
                    && user != "0"
                {
                    return true;
                }
            }
        }
        false
    }

    #[cfg(not(target_os = "linux"))]
    pub(super) fn is_another_user(self, _port: u16) -> bool {
        let Self(_address) = self;
        false
    }
}

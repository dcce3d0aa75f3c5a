//! Who may use the console.
//!
//! A proxy or another user of this machine looks like any local caller, so the console's address
//! holds a key. That key outlasts a restart, while an open page keeps asking a port that anyone
//! may have taken meanwhile. So the page does not send the key. It has the server prove that it
//! knows the key, and then sends a token that is good for that one run.

use std::fs::{self, File, OpenOptions};
use std::io::{self, Read, Write};
use std::net::SocketAddr;
use std::path::Path;

use crate::auth::Secret;

const SECRET_FILE: &str = ".a2a-console";
const DIGITS: usize = 32;

pub(super) struct Access {
    key: Secret,
    /// New at each start, and public.
    run: String,
    run_token: Secret,
}

impl Access {
    pub(super) fn new(addr: SocketAddr) -> Self {
        let secret = lasting_secret().unwrap_or_else(|error| {
            tracing::warn!(
                %error,
                "cannot keep `{SECRET_FILE}` beside the program, so the console's address will change"
            );
            random_digits()
        });
        // With a key for each address, a server on another port cannot be made to vouch for this one.
        let key = sign(&secret, &addr.to_string());
        let run = random_digits();
        let run_token = sign(&key, &format!("page {run}"));
        Self {
            key: Secret(key),
            run,
            run_token: Secret(run_token),
        }
    }

    pub(super) fn key(&self) -> &str {
        &self.key.0
    }

    pub(super) fn run(&self) -> &str {
        &self.run
    }

    pub(super) fn proof(&self, challenge: &str) -> String {
        sign(self.key(), &format!("server {challenge}"))
    }

    pub(super) fn admits(&self, token: &str) -> bool {
        let token = Secret(token.into());
        token == self.key || token == self.run_token
    }
}

/// The first half of an HMAC-SHA256, in hex. `server.js` works out the same.
fn sign(key: &str, text: &str) -> String {
    let digest = hmac_sha256::HMAC::mac(text, key);
    let half = &digest[..DIGITS / 2];
    half.iter().map(|byte| format!("{byte:02x}")).collect()
}

fn random_digits() -> String {
    format!("{:032x}", rand::random::<u128>())
}

/// It lies beside the program, because a server need not have a store or a folder of its own.
fn lasting_secret() -> io::Result<String> {
    let program = std::env::current_exe()?;
    let path = program.with_file_name(SECRET_FILE);
    if !path.exists() {
        create_secret(&path)?;
    }
    let mut file = File::open(&path)?;
    #[cfg(unix)]
    {
        use std::os::unix::fs::MetadataExt;
        let found = file.metadata()?;
        if found.mode() & 0o077 != 0 || found.uid() != program.metadata()?.uid() {
            return Err(io::Error::other("it is open to other users; delete it"));
        }
    }
    let mut secret = String::new();
    file.read_to_string(&mut secret)?;
    if secret.len() != DIGITS {
        return Err(io::Error::other("it is damaged; delete it"));
    }
    Ok(secret)
}

/// Servers may start together, so the file appears whole, and the first one stays.
fn create_secret(path: &Path) -> io::Result<()> {
    let draft = path.with_extension(random_digits());
    let mut options = OpenOptions::new();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    let mut file = options.write(true).create_new(true).open(&draft)?;
    let written = file.write_all(random_digits().as_bytes());
    let linked = written.and_then(|()| fs::hard_link(&draft, path));
    fs::remove_file(&draft)?;
    match linked {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(()),
        other => other,
    }
}

//! A throwaway PostgreSQL.

use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

pub struct Postgres {
    folder: TempDir,
    programs: PathBuf,
    port: u16,
    is_root: bool,
}

fn run(command: &mut Command) -> String {
    let output = command
        .output()
        .unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
    assert!(
        output.status.success(),
        "{command:?}: {}",
        String::from_utf8_lossy(&output.stderr)
    );
    String::from_utf8(output.stdout).unwrap().trim().into()
}

impl Postgres {
    pub fn start() -> Self {
        let database = Self {
            folder: TempDir::new().unwrap(),
            programs: run(Command::new("pg_config").arg("--bindir")).into(),
            port: super::free_port(),
            is_root: run(Command::new("id").arg("-u")) == "0",
        };
        database.hand_over(database.folder.path());
        run(database.program("initdb").args([
            "-A",
            "trust",
            "-U",
            "postgres",
            "-E",
            "UTF8",
            "--no-sync",
            "-D",
            "data",
        ]));
        database.resume();
        database
    }

    /// PostgreSQL refuses to run as root.
    fn program(&self, name: &str) -> Command {
        let mut command = Command::new(if self.is_root { "runuser" } else { "env" });
        command.args(["-u", "postgres", "--"].iter().filter(|_| self.is_root));
        command
            .arg(self.programs.join(name))
            .current_dir(self.folder.path());
        command
    }

    fn hand_over(&self, path: &Path) {
        if self.is_root {
            run(Command::new("chown").args(["-R", "postgres"]).arg(path));
        }
    }

    pub fn url(&self) -> String {
        format!("postgres://postgres@127.0.0.1:{}/postgres", self.port)
    }

    pub fn resume(&self) {
        let options = format!(
            "-p {} -c listen_addresses=127.0.0.1 -c unix_socket_directories=",
            self.port
        );
        run(self
            .program("pg_ctl")
            .args(["-D", "data", "-l", "log", "-w", "-o", &options, "start"]));
    }

    /// As abruptly as a crash.
    pub fn stop(&self) {
        let _ = self
            .program("pg_ctl")
            .args(["-D", "data", "-w", "-m", "immediate", "stop"])
            .output();
    }

    pub fn psql(&self, arguments: &[&str]) -> String {
        run(Command::new(self.programs.join("psql"))
            .args([&self.url(), "-qAt", "-v", "ON_ERROR_STOP=1"])
            .args(arguments))
    }

    pub fn query(&self, sql: &str) -> String {
        self.psql(&["-c", sql])
    }

    pub fn serve_tls(&self, certificate: &Path, key: &Path) {
        let data = self.folder.path().join("data");
        std::fs::copy(certificate, data.join("server.crt")).unwrap();
        std::fs::copy(key, data.join("server.key")).unwrap();
        self.hand_over(&data);
        self.query("ALTER SYSTEM SET ssl = on");
        self.stop();
        self.resume();
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        self.stop();
    }
}

/// Writes a certificate for `localhost` and its key into the folder, and returns their paths.
pub fn certificate(folder: &Path) -> (PathBuf, PathBuf) {
    let arguments = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1 -subj /CN=localhost \
        -addext subjectAltName=DNS:localhost -addext basicConstraints=CA:FALSE -out cert.pem -keyout key.pem";
    run(Command::new("openssl")
        .args(arguments.split_whitespace())
        .current_dir(folder));
    (folder.join("cert.pem"), folder.join("key.pem"))
}

//! A throwaway PostgreSQL.

use std::path::{Path, PathBuf};
use std::process::{Child, Command};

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
    fn unstarted() -> Self {
        let database = Self {
            folder: TempDir::new().unwrap(),
            programs: run(Command::new("pg_config").arg("--bindir")).into(),
            port: 0,
            is_root: run(Command::new("id").arg("-u")) == "0",
        };
        database.hand_over(database.folder.path());
        database
    }

    pub fn start() -> Self {
        let database = Self::unstarted();
        let arguments = "-A trust -U postgres -E UTF8 --no-sync -D data";
        run(database.program("initdb").args(arguments.split(' ')));
        database.on_a_free_port()
    }

    /// Another test may take a port that is only known to be free, so it is chosen last.
    fn on_a_free_port(mut self) -> Self {
        self.port = super::free_port();
        self.resume();
        self
    }

    /// A hot standby that follows this one.
    pub fn standby(&self) -> Self {
        let standby = Self::unstarted();
        let arguments = "-D data --write-recovery-conf --no-sync --checkpoint=fast -d";
        let mut copy = standby.program("pg_basebackup");
        run(copy.args(arguments.split(' ')).arg(self.url()));
        standby.on_a_free_port()
    }

    pub fn port(&self) -> u16 {
        self.port
    }

    /// Writes a file into the data folder. It counts from the next start.
    pub fn configure(&self, file: &str, text: &str) {
        let path = self.folder.path().join("data").join(file);
        std::fs::write(&path, text).unwrap();
        self.hand_over(&path);
    }

    /// Starts PgBouncer in front of it, with these lines among its settings.
    pub fn pooler(&self, settings: &str) -> PgBouncer {
        let port = super::free_port();
        let text = format!(
            "[databases]\npostgres = host=127.0.0.1 port={} user=postgres\n[pgbouncer]\n\
             listen_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n\
             auth_type = any\n{settings}\n",
            self.port
        );
        let file = self.folder.path().join(format!("pgbouncer-{port}.ini"));
        std::fs::write(&file, text).unwrap();
        let mut command = Command::new("/usr/sbin/pgbouncer");
        if self.is_root {
            command.args(["-u", "postgres"]);
        }
        PgBouncer {
            child: command.arg("-q").arg(file).spawn().unwrap(),
            port,
        }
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
        self.psql_at(&self.url(), arguments)
    }

    pub fn psql_at(&self, url: &str, arguments: &[&str]) -> String {
        run(Command::new(self.programs.join("psql"))
            .args([url, "-qAt", "-v", "ON_ERROR_STOP=1"])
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

pub struct PgBouncer {
    child: Child,
    port: u16,
}

impl PgBouncer {
    /// Its URL, once it listens.
    pub async fn url(&self) -> String {
        super::eventually("PgBouncer listens", async || {
            std::net::TcpStream::connect(("127.0.0.1", self.port)).ok()
        })
        .await;
        format!("postgres://postgres@127.0.0.1:{}/postgres", self.port)
    }
}

impl Drop for PgBouncer {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

pub fn openssl(folder: &Path, arguments: &str) {
    run(Command::new("openssl")
        .args(arguments.split_whitespace())
        .current_dir(folder));
}

/// Writes a certificate for `localhost` and its key into the folder, and returns their paths.
pub fn certificate(folder: &Path) -> (PathBuf, PathBuf) {
    let arguments = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1 -subj /CN=localhost \
        -addext subjectAltName=DNS:localhost -addext basicConstraints=CA:FALSE -out cert.pem -keyout key.pem";
    openssl(folder, arguments);
    (folder.join("cert.pem"), folder.join("key.pem"))
}

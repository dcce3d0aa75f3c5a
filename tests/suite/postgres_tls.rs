//! The options of a PostgreSQL URL, TLS above all, as psql has them.

use a2a_runtime::{Limits, store};
use tempfile::TempDir;

use crate::support::*;

const NEW_KEY: &str = "-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes";

struct Setup {
    database: Postgres,
    folder: TempDir,
}

impl Setup {
    fn new() -> Self {
        let setup = Self {
            database: Postgres::start(),
            folder: TempDir::new().unwrap(),
        };
        setup.self_signed("root", "root");
        setup.self_signed("stranger", "root");
        setup
    }

    /// As in PostgreSQL's manual: an authority, with no subjectAltName.
    fn self_signed(&self, file: &str, name: &str) {
        let request = format!(
            "req -x509 {NEW_KEY} -days 1 -subj /CN={name} -out {file}.crt -keyout {file}.key"
        );
        openssl(self.folder.path(), &request);
    }

    /// With no extension, the certificate is of X.509 version 1.
    fn issue(&self, file: &str, name: &str, extension: Option<&str>) {
        let folder = self.folder.path();
        let request = format!("req {NEW_KEY} -subj /CN={name} -out request -keyout {file}.key");
        openssl(folder, &request);
        let mut sign = format!("-in request -days 1 -CA root.crt -CAkey root.key -out {file}.crt");
        if let Some(extension) = extension {
            std::fs::write(folder.join("extension"), extension).unwrap();
            sign.push_str(" -extfile extension");
        }
        openssl(folder, &format!("x509 -req {sign}"));
    }

    fn serve(&self, file: &str) {
        let path = self.folder.path().join(file);
        let certificate = path.with_extension("crt");
        let key = path.with_extension("key");
        self.database.serve_tls(&certificate, &key);
    }

    /// Whatever the host's name, the connection goes to loopback. `~` stands for the folder.
    fn url(&self, host: &str, query: &str) -> String {
        let query = query.replace('~', self.folder.path().to_str().unwrap());
        let port = self.database.port();
        format!("postgres://postgres@{host}:{port}/postgres?hostaddr=127.0.0.1&{query}")
    }

    async fn opens(&self, host: &str, query: &str) {
        match store::open(self.url(host, query), &Limits::default()).await {
            Ok(store) => store.close().await,
            Err(error) => panic!("{host} {query}: {error:#}"),
        }
    }

    async fn refuses(&self, host: &str, query: &str, advice: &str) {
        match store::open(self.url(host, query), &Limits::default()).await {
            Ok(_) => panic!("{host} {query} was opened"),
            Err(error) => assert_has(format!("{error:#}"), advice),
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL and openssl"]
async fn a_remote_host_is_verified_unless_the_url_says_otherwise() {
    let it = Setup::new();
    it.refuses("db.test", "", "sslmode=disable").await;
    it.opens("db.test", "sslmode=disable").await;
    it.opens("db.test", "sslmode=prefer").await;
    it.opens("localhost", "").await;

    it.issue("server", "db", Some("subjectAltName=DNS:db.test"));
    it.serve("server");
    it.refuses("db.test", "", "sslrootcert names the file")
        .await;
    it.opens("db.test", "sslrootcert=~/root.crt").await;
    it.refuses("other.test", "sslrootcert=~/root.crt", "verify-ca")
        .await;
    it.opens("other.test", "sslmode=require").await;
    for mode in ["require", "verify-ca"] {
        let trusting = |root: &str| format!("sslmode={mode}&sslrootcert=~/{root}.crt");
        it.opens("other.test", &trusting("root")).await;
        it.refuses("db.test", &trusting("stranger"), "certificate")
            .await;
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL and openssl"]
async fn the_certificates_of_the_postgresql_manual_work_or_name_the_fix() {
    let it = Setup::new();
    it.self_signed("own", "db.test");
    it.self_signed("lookalike", "db.test");
    it.serve("own");
    it.opens("db.test", "sslrootcert=~/own.crt").await;
    it.refuses("other.test", "sslrootcert=~/own.crt", "verify-ca")
        .await;
    it.refuses("db.test", "sslrootcert=~/lookalike.crt", "certificate")
        .await;

    it.issue("old", "db.test", None);
    it.serve("old");
    it.opens("localhost", "").await;
    it.opens("db.test", "sslmode=require").await;
    it.opens("db.test", "sslrootcert=~/old.crt").await;
    it.refuses("db.test", "sslrootcert=~/root.crt", "subjectAltName")
        .await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL and openssl"]
async fn a_client_certificate_signs_in() {
    let it = Setup::new();
    it.issue("server", "db", Some("subjectAltName=DNS:db.test"));
    it.issue("client", "postgres", None);
    let root = std::fs::read_to_string(it.folder.path().join("root.crt")).unwrap();
    it.database.configure("root.crt", &root);
    it.database
        .query("ALTER SYSTEM SET ssl_ca_file = 'root.crt'");
    let rules = "hostssl all all 127.0.0.1/32 cert";
    it.database.configure("pg_hba.conf", rules);
    it.serve("server");

    let query = "sslrootcert=~/root.crt&sslcert=~/client.crt&sslkey=~/client.key";
    let agent = Process::probe(&it.url("db.test", query), &[]);
    assert_eq!(output(&agent.say("hi").await), "hi");
    for (query, advice) in [
        ("sslmode=require", "requires a valid client certificate"),
        ("sslcert=~/client.crt", "both sslcert and sslkey"),
        ("sslcert=~/client.crt&sslkey=~/root.key", "not the key of"),
        ("sslcert=~/client.crt&sslkey=~/client.crt", "openssl pkey"),
        ("sslrootcert=~/root.key", "no certificate"),
    ] {
        it.refuses("db.test", query, advice).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL and openssl"]
async fn the_options_of_psql_work_or_name_the_fix() {
    let it = Setup::new();
    let query = "gssencmode=disable&client_encoding=utf8&target_session_attrs=primary\
                 &keepalives_count=3&options=-c%20work_mem%3D8MB";
    it.database
        .psql_at(&it.url("localhost", query), &["-c", "SELECT 1"]);
    it.opens("localhost", query).await;
    for (query, advice) in [
        ("gssencmode=require", "use sslmode"),
        ("target_session_attrs=standby", "has to write"),
        ("sslpassword=secret", "openssl pkey"),
        ("sslmode=on", "one of disable"),
        ("colour=red", "unknown option `colour`"),
    ] {
        it.refuses("localhost", query, advice).await;
    }
}

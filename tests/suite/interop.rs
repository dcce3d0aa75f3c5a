//! The official SDKs, and a real proxy. `tests/interop/install.sh` installs the SDKs.

use std::process::{Child, Command, Stdio};

use crate::support::*;

pub fn script(program: &str, file: &str) -> Command {
    let folder = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/interop");
    let mut command = Command::new(if program == "node" {
        program.into()
    } else {
        folder.join(program).join("bin/python")
    });
    command
        .arg(file)
        .current_dir(folder)
        .env_remove("A2A_INTEROP_SKIP");
    command
}

fn run_client(program: &str, file: &str, binding: Option<&str>) {
    let place = Place::sqlite();
    let token = [(
        "A2A_BEARER_TOKEN",
        if binding == Some("HTTP+JSON") || file.contains("03") {
            "t0ken"
        } else {
            ""
        },
    )];
    let agent = Process::probe(&place.name, &token);
    let ran = script(program, file)
        .arg(&agent.base)
        .args(binding)
        .envs(token.into_iter().filter(|it| !it.1.is_empty()))
        .output()
        .unwrap();
    let printed = String::from_utf8_lossy(&ran.stdout) + String::from_utf8_lossy(&ran.stderr);
    assert!(
        ran.status.success() && printed.contains("ok   question"),
        "{printed}"
    );
}

macro_rules! clients {
    ($($name:ident: $program:literal $file:literal $binding:expr;)*) => {$(
        #[test]
        #[ignore = "needs the official SDKs"]
        fn $name() {
            run_client($program, $file, $binding);
        }
    )*};
}

clients! {
    python_client: ".venv" "python_client.py" Some("JSONRPC");
    python_client_over_rest: ".venv" "python_client.py" Some("HTTP+JSON");
    old_python_client: ".venv-03" "python_client_03.py" None;
    js_client: "node" "js_client.mjs" Some("JSONRPC");
    js_client_over_rest: "node" "js_client.mjs" Some("HTTP+JSON");
    old_js_client: "node" "js_client_03.mjs" None;
    google_adk: ".venv" "adk_client.py" None;
}

struct Stopped(Child);

impl Drop for Stopped {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

#[cfg(feature = "client")]
#[tokio::test]
#[ignore = "needs the official SDKs"]
async fn our_client_calls_the_official_servers() {
    use std::io::{BufRead, BufReader};

    for (program, file) in [
        (".venv", "python_server.py"),
        (".venv-03", "python_server_03.py"),
        ("node", "js_server.mjs"),
    ] {
        let mut server = Stopped(
            script(program, file)
                .stdout(Stdio::piped())
                .spawn()
                .unwrap(),
        );
        let mut lines = BufReader::new(server.0.stdout.take().unwrap()).lines();
        println!("{file}");
        let url = lines.next().unwrap().unwrap();
        crate::client::exercise(&a2a_runtime::Client::connect(&url).await.unwrap()).await;
        if !file.contains("03") {
            let client = crate::client_rest::over_rest(a2a_runtime::Client::builder(), &url).await;
            crate::client::exercise(&client).await;
        }
    }
}

/// The configuration is the one on the deployment page, with this test's ports and files.
#[tokio::test]
#[ignore = "needs nginx and openssl"]
async fn behind_nginx_the_cards_url_works_and_chunks_are_not_held_back() {
    let (folder, port) = (tempfile::tempdir().unwrap(), free_port());
    let base = format!("https://localhost:{port}/agents/weather");
    let agent = Process::probe(
        "memory",
        &[("A2A_PUBLIC_INVOKE_URL", &format!("{base}/invoke"))],
    );
    let (certificate, key) = certificate(folder.path());
    let documented = include_str!("../../docs/deployment.md")
        .split_once("```nginx")
        .unwrap()
        .1
        .split_once("```")
        .unwrap()
        .0;
    let server = (documented
        .replace("listen 443", &format!("listen 127.0.0.1:{port}"))
        .replace("http://127.0.0.1:8080", &agent.base))
    .replace("/etc/ssl/agent.crt", certificate.to_str().unwrap())
    .replace("/etc/ssl/agent.key", key.to_str().unwrap());
    let temporary: String = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
        .map(|kind| format!("{kind}_temp_path tmp;"))
        .concat();
    let config = format!(
        "daemon off; master_process off; pid pid; events {{}} http {{ access_log off; {temporary} {server} }}"
    );
    std::fs::write(folder.path().join("nginx.conf"), config).unwrap();
    let _nginx = Stopped(
        Command::new("nginx")
            .args(["-e", "stderr", "-c", "nginx.conf", "-p"])
            .arg(folder.path())
            .stdout(Stdio::null())
            .spawn()
            .unwrap(),
    );
    eventually("nginx listens", async || {
        std::net::TcpStream::connect(("127.0.0.1", port)).ok()
    })
    .await;

    let mut outside = Wire::trusting(
        &base,
        &[reqwest::Certificate::from_pem(&std::fs::read(certificate).unwrap()).unwrap()],
    );
    outside.invoke = outside.card().await["supportedInterfaces"][0]["url"]
        .as_str()
        .unwrap()
        .into();
    assert_eq!(
        output(&outside.say(&"x".repeat(5 << 20)).await).len(),
        5 << 20
    );
    // The task writes nothing more, so a chunk that was held back would never arrive.
    let mut stream = outside.stream(says("half 3600000")).await;
    let task = stream.next().await.unwrap()["task"].take();
    assert_eq!(assembled(&[stream.next().await.unwrap()]), "half");
    assert!(stream.comments < 2);
    assert_eq!(
        outside
            .fetch(&format!("/invoke/tasks/{}", task["id"].as_str().unwrap()))
            .await
            .status(),
        200
    );
}

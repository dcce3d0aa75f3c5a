//! How long our own listener keeps an HTTP/1 connection, and what it answers while it stops.

use std::time::{Duration, Instant};

use a2a_runtime::Limits;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::support::*;

async fn check_health(socket: &mut TcpStream) {
    let request = b"GET /health HTTP/1.1\r\nHost: localhost\r\n\r\n";
    socket.write_all(request).await.unwrap();
    let mut reply = Vec::new();
    while !reply.ends_with(b"\r\n\r\nok") {
        reply.push(socket.read_u8().await.unwrap());
    }
}

async fn assert_closes(mut socket: TcpStream) {
    let read = tokio::time::timeout(Duration::from_secs(60), socket.read_u8());
    read.await.expect("it stays open").unwrap_err();
}

async fn with_short_read_timeout() -> Running {
    probe_with(|server| server.limits(|limits| limits.read_timeout = Duration::from_millis(500)))
        .await
}

#[tokio::test]
async fn an_idle_connection_outlasts_the_read_timeout_and_load_balancers() {
    assert!(Limits::default().idle_timeout > Duration::from_secs(600));
    let agent = with_short_read_timeout().await;
    let mut socket = TcpStream::connect(agent.server.addr()).await.unwrap();
    for _ in 0..2 {
        check_health(&mut socket).await;
        pause(1000).await;
    }
    check_health(&mut socket).await;
}

#[tokio::test]
async fn an_idle_connection_is_closed_at_the_idle_timeout() {
    let idle = Duration::from_millis(300);
    let agent = probe_with(|server| server.limits(|limits| limits.idle_timeout = idle)).await;
    let mut socket = TcpStream::connect(agent.server.addr()).await.unwrap();
    let started = Instant::now();
    check_health(&mut socket).await;
    assert_closes(socket).await;
    assert!(started.elapsed() >= idle);
}

#[tokio::test]
async fn a_new_connection_that_stays_silent_gets_only_the_read_timeout() {
    let agent = with_short_read_timeout().await;
    assert_closes(TcpStream::connect(agent.server.addr()).await.unwrap()).await;
}

#[tokio::test]
async fn headers_that_trickle_in_on_a_used_connection_get_only_the_read_timeout() {
    let agent = with_short_read_timeout().await;
    let mut socket = TcpStream::connect(agent.server.addr()).await.unwrap();
    check_health(&mut socket).await;
    socket.write_all(b"GET / HTTP/1.1\r\nX: ").await.unwrap();
    eventually("the server hangs up", async || {
        socket.write_all(b"x").await.err()
    })
    .await;
}

#[tokio::test]
async fn past_the_limit_the_longest_idle_connections_close_and_busy_ones_stay() {
    let agent = probe_with(|server| {
        server.limits(|limits| {
            limits.connections = 16;
            limits.read_timeout = Duration::MAX;
        })
    })
    .await;
    let connect = async || TcpStream::connect(agent.server.addr()).await.unwrap();
    let mut stream = agent.stream(says("hang")).await;
    let task = stream.next().await.unwrap()["task"].take();
    let mut in_use = connect().await;

    let mut idle = Vec::new();
    for unfinished in [
        "",
        "GET /health HTTP/1.1\r\nHo",
        "POST /invoke HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\n\r\n{",
    ] {
        let mut socket = connect().await;
        socket.write_all(unfinished.as_bytes()).await.unwrap();
        idle.push(socket);
    }
    #[cfg(feature = "http2")]
    let http2 = http2::Http2::connect(agent.server.addr()).await;
    #[cfg(feature = "http2")]
    let _unfinished = http2.open(http2::post("/invoke", "application/json")).await;
    for _ in 0..40 {
        let mut socket = connect().await;
        check_health(&mut socket).await;
        check_health(&mut in_use).await;
        idle.push(socket);
    }

    for socket in idle.drain(..20) {
        assert_closes(socket).await;
    }
    #[cfg(feature = "http2")]
    eventually("HTTP/2 closes", async || {
        http2.connection.is_finished().then_some(())
    })
    .await;
    check_health(idle.last_mut().unwrap()).await;
    agent.cancel(&task).await;
    assert_eq!(last_state(&stream.rest().await), "CANCELED");
}

#[tokio::test]
async fn a_request_may_come_a_byte_at_a_time() {
    let agent = probe().await;
    let mut socket = TcpStream::connect(agent.server.addr()).await.unwrap();
    socket.write_all(b"P").await.unwrap();
    pause(100).await;
    let rest = "OST /health HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n";
    socket.write_all(rest.as_bytes()).await.unwrap();
    let mut reply = String::new();
    socket.read_to_string(&mut reply).await.unwrap();
    assert_has(reply, "HTTP/1.1 405");
}

#[tokio::test]
async fn health_is_503_on_a_new_connection_during_the_grace() {
    let mut agent = Process::probe("memory", &[("PROBE_GRACE_MS", "600000")]);
    let task = agent.begin(says("hang")).await;
    agent.signal("TERM");
    for path in ["/health", "/invoke/health"] {
        eventually("health fails", async || {
            let status = Wire::new(&agent.base).fetch(path).await.status();
            (status == 503).then_some(())
        })
        .await;
    }
    Wire::new(&agent.base).cancel(&task).await;
    assert!(agent.exit().await.success());
}

//! One cleartext HTTP/2 connection, with control over what is read and when.

use std::net::SocketAddr;

use axum::body::Bytes;
use axum::http::{HeaderMap, Request, Response, request};
use h2::client::{ResponseFuture, SendRequest};
use h2::{RecvStream, SendStream};
use tokio::net::TcpStream;
use tokio::task::JoinHandle;

pub struct Http2 {
    pub sender: SendRequest<Bytes>,
    /// Ends when the server closes the connection.
    pub connection: JoinHandle<Result<(), h2::Error>>,
}

pub struct Whole {
    pub status: u16,
    /// With the trailers.
    pub headers: HeaderMap,
    pub body: Vec<u8>,
}

impl Http2 {
    pub async fn connect(addr: SocketAddr) -> Self {
        let socket = TcpStream::connect(addr).await.unwrap();
        socket.set_nodelay(true).unwrap();
        // The connection's window is the larger, so that one stalled stream leaves room for others.
        let (sender, connection) = h2::client::Builder::new()
            .initial_connection_window_size(4 << 20)
            .handshake(socket)
            .await
            .unwrap();
        Self {
            sender,
            connection: tokio::spawn(connection),
        }
    }

    /// Sends only the headers.
    pub async fn open(&self, head: request::Builder) -> (ResponseFuture, SendStream<Bytes>) {
        let mut sender = self.sender.clone().ready().await.unwrap();
        sender.send_request(head.body(()).unwrap(), false).unwrap()
    }

    pub async fn begin(&self, head: request::Builder, body: Vec<u8>) -> Response<RecvStream> {
        let (response, mut stream) = self.open(head).await;
        // The server may already have refused the request.
        let _ = stream.send_data(body.into(), true);
        response.await.unwrap()
    }

    pub async fn call(&self, head: request::Builder, body: Vec<u8>) -> Whole {
        read_whole(self.begin(head, body).await).await.unwrap()
    }
}

pub fn post(path: &str, content_type: &str) -> request::Builder {
    Request::post(format!("http://localhost{path}")).header("content-type", content_type)
}

pub async fn read_whole(response: Response<RecvStream>) -> Result<Whole, h2::Error> {
    let (mut head, mut stream) = response.into_parts();
    let mut body = Vec::new();
    while let Some(data) = stream.data().await {
        let data = data?;
        stream.flow_control().release_capacity(data.len())?;
        body.extend_from_slice(&data);
    }
    head.headers
        .extend(stream.trailers().await?.unwrap_or_default());
    Ok(Whole {
        status: head.status.as_u16(),
        headers: head.headers,
        body,
    })
}

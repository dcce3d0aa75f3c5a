//! Just enough of a gRPC client to send a message.

use std::error::Error;

use bytes::Bytes;
use h2::client::SendRequest;
use tokio::net::TcpStream;

pub type Result<T> = std::result::Result<T, Box<dyn Error + Send + Sync>>;

/// `Message.role`, as `ROLE_USER`.
const FROM_USER: [u8; 2] = [4 << 3, 1];
/// `TaskStatus.state`, as `TASK_STATE_COMPLETED`, and the key of the timestamp after it.
const COMPLETED: [u8; 3] = [1 << 3, 3, 3 << 3 | 2];

pub struct Connection {
    sender: SendRequest<Bytes>,
    url: http::Uri,
}

impl Connection {
    pub async fn open(address: &str) -> Result<Self> {
        let socket = TcpStream::connect(address).await?;
        socket.set_nodelay(true)?;
        let (sender, connection) = h2::client::handshake(socket).await?;
        tokio::spawn(connection);
        let url = format!("http://{address}/lf.a2a.v1.A2AService/SendMessage").parse()?;
        Ok(Self { sender, url })
    }

    /// Sends a message with a new UUID, one part and any further fields. Its task must complete.
    pub async fn send(&self, part: &[u8], more_fields: &[u8]) -> Result<Vec<u8>> {
        let reply = self.call(request(part, more_fields)).await?;
        if !contains(&reply, &COMPLETED) {
            return Err(format!("wrong reply: {}", reply.escape_ascii()).into());
        }
        Ok(reply)
    }

    async fn call(&self, body: Bytes) -> Result<Vec<u8>> {
        let head = http::Request::post(&self.url)
            .header("content-type", "application/grpc")
            .header("te", "trailers")
            .header("a2a-version", "1.0")
            .body(())?;
        let mut sender = self.sender.clone().ready().await?;
        let (response, mut upload) = sender.send_request(head, false)?;
        upload.send_data(body, true)?;
        let (head, mut download) = response.await?.into_parts();
        let mut reply = Vec::new();
        while let Some(data) = download.data().await {
            let data = data?;
            download.flow_control().release_capacity(data.len())?;
            reply.extend_from_slice(&data);
        }
        let trailers = download.trailers().await?.unwrap_or(head.headers);
        if trailers.get("grpc-status").is_none_or(|code| code != "0") {
            return Err(format!("refused: {trailers:?}").into());
        }
        Ok(reply)
    }
}

/// A framed `SendMessageRequest`.
fn request(part: &[u8], more_fields: &[u8]) -> Bytes {
    let id = uuid::Uuid::new_v4().to_string();
    let message = [
        &field(1, id.as_bytes())[..],
        &FROM_USER,
        &field(5, part),
        more_fields,
    ]
    .concat();
    let request = field(2, &message);
    let length = (request.len() as u32).to_be_bytes();
    [&[0], &length[..], &request].concat().into()
}

/// A length-delimited protobuf field.
pub fn field(number: u8, content: &[u8]) -> Vec<u8> {
    let mut bytes = vec![number << 3 | 2];
    let mut length = content.len();
    while length >= 0x80 {
        bytes.push(length as u8 | 0x80);
        length >>= 7;
    }
    bytes.push(length as u8);
    bytes.extend_from_slice(content);
    bytes
}

pub fn contains(bytes: &[u8], part: &[u8]) -> bool {
    bytes.windows(part.len()).any(|window| window == part)
}

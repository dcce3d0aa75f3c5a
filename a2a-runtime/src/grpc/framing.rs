//! The five bytes before each gRPC message: a flag for compression, and the length.
//!
//! tonic can do this too, but into buffers of its own, which `upload_bytes` and `download_bytes`
//! could not count.

use crate::protocol::error::{ErrorKind, ProtocolError};

const PREFIX_BYTES: usize = 5;

pub(super) fn is_compressed(body: &[u8]) -> bool {
    body.first() == Some(&1)
}

/// The message of a request body. Every operation takes exactly one.
pub(super) fn read(body: &[u8]) -> Result<&[u8], ProtocolError> {
    if let Some(([0, length @ ..], message)) = body.split_first_chunk::<PREFIX_BYTES>()
        && u32::from_be_bytes(*length) as usize == message.len()
    {
        return Ok(message);
    }
    Err(ErrorKind::InvalidRequest.with_message("the body must be exactly one gRPC message"))
}

pub(super) fn write(out: &mut Vec<u8>, message: &impl prost::Message) -> Result<(), ProtocolError> {
    let length = message.encoded_len();
    let Ok(stated) = u32::try_from(length) else {
        let message = "the result is over the 4 GiB that a gRPC message can have";
        return Err(ErrorKind::TooLarge.with_message(message));
    };
    out.reserve(PREFIX_BYTES + length);
    out.push(0);
    out.extend_from_slice(&stated.to_be_bytes());
    message
        .encode(out)
        .map_err(|error| ErrorKind::Internal.with_message(error.to_string()))
}

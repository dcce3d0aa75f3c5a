//! Holding a send to `decoded_bytes` and `json_depth` before it is decoded. Two bytes of protobuf
//! can become a hundred in memory. No other request has a field that repeats or nests.

use prost::DecodeError;
use prost::encoding::{DecodeContext, WireType, decode_key, decode_varint, skip_field};

use super::decode::not_protobuf;
use crate::limits::Limits;
use crate::protocol::error::{ErrorKind, ProtocolError};
use crate::protocol::json_size::{NODE_BYTES, VALUE_BYTES};

/// What a length-delimited field holds.
#[derive(Clone, Copy)]
enum Shape {
    Send,
    Message,
    Part,
    Struct,
    StructEntry,
    Value,
    List,
}

impl Shape {
    /// The shape of a field, if it can have more fields of its own that count.
    fn of_field(self, number: u32) -> Option<Self> {
        match (self, number) {
            (Self::Send, 2) => Some(Self::Message),
            (Self::Message, 5) => Some(Self::Part),
            (Self::Send, 4) | (Self::Message, 6) | (Self::Part | Self::Value, 5) => {
                Some(Self::Struct)
            }
            (Self::Struct, 1) => Some(Self::StructEntry),
            (Self::Part, 4) | (Self::StructEntry, 2) | (Self::List, 1) => Some(Self::Value),
            (Self::Value, 6) => Some(Self::List),
            _ => None,
        }
    }
}

pub(super) fn check_send(message: &[u8], limits: &Limits) -> Result<(), ProtocolError> {
    let mut scale = Scale { limits, weight: 0 };
    scale.weigh(message, Shape::Send, 0)
}

/// Counts as for JSON, so that a message has about the same limits in every binding.
struct Scale<'a> {
    limits: &'a Limits,
    weight: usize,
}

impl Scale<'_> {
    fn weigh(&mut self, mut bytes: &[u8], shape: Shape, outer: usize) -> Result<(), ProtocolError> {
        let (depth, weight) = match shape {
            Shape::Send | Shape::Message | Shape::Part | Shape::Struct => (outer + 1, NODE_BYTES),
            Shape::List => (outer + 1, VALUE_BYTES),
            Shape::StructEntry | Shape::Value => (outer, 0),
        };
        if depth > self.limits.json_depth {
            let limit = self.limits.json_depth;
            let message =
                format!("the data is nested over the limit of {limit} levels (`json_depth`)");
            return Err(ErrorKind::TooLarge.with_message(message));
        }
        self.add(weight)?;
        while !bytes.is_empty() {
            let (number, content) = next_field(&mut bytes).map_err(not_protobuf)?;
            // The one field of a `Value` is the value itself, which has been counted.
            if !matches!(shape, Shape::Value) {
                self.add(VALUE_BYTES)?;
            }
            if let Some(inner) = shape.of_field(number) {
                self.weigh(content, inner, depth)?;
            }
        }
        Ok(())
    }

    fn add(&mut self, weight: usize) -> Result<(), ProtocolError> {
        self.weight += weight;
        let limit = self.limits.decoded_bytes;
        if self.weight > limit {
            return Err(ErrorKind::TooLarge.with_message(format!(
                "the message has so many values that it would take over {limit} bytes once \
                 decoded (`decoded_bytes`); send it as a file"
            )));
        }
        Ok(())
    }
}

/// Takes a field off the front. Its content is empty unless it is length-delimited.
fn next_field<'a>(bytes: &mut &'a [u8]) -> Result<(u32, &'a [u8]), DecodeError> {
    let (number, wire_type) = decode_key(bytes)?;
    let start = *bytes;
    skip_field(wire_type, number, bytes, DecodeContext::default())?;
    if wire_type != WireType::LengthDelimited {
        return Ok((number, &[]));
    }
    let mut content = &start[..start.len() - bytes.len()];
    decode_varint(&mut content)?;
    Ok((number, content))
}

//! The envelopes of the JSON-RPC binding.

use serde_json::{Value, json};

use super::error::ClientError;
use crate::protocol::error::{CODES, ErrorKind, ProtocolError, excerpt_of};
use crate::protocol::operation::{Operation, Version};

const LONGEST_MESSAGE: usize = 2000;

pub(super) fn request(
    operation: Operation,
    version: Version,
    tenant: Option<&str>,
    mut params: Value,
) -> Result<Value, ClientError> {
    if let Some(tenant) = tenant {
        params["tenant"] = tenant.into();
    }
    let mut request = json!({ "jsonrpc": "2.0", "id": 1, "method": method(operation, version)? });
    request["params"] = params;
    Ok(request)
}

fn method(operation: Operation, version: Version) -> Result<&'static str, ClientError> {
    operation.method(version).ok_or_else(|| {
        let current = operation.method(Version::Current).unwrap_or_default();
        let message = format!("A2A 0.3 has no {current}");
        ClientError::Refused(ErrorKind::UnsupportedOperation.with_message(message))
    })
}

pub(super) fn result(mut response: Value) -> Result<Value, ClientError> {
    if let Some(code) = response["error"]["code"].as_i64() {
        return Err(ClientError::Refused(refusal(code, &response["error"])));
    }
    let result = response.get_mut("result").map(Value::take);
    result.ok_or_else(|| ClientError::bad_response("it has neither a result nor an error"))
}

fn refusal(code: i64, error: &Value) -> ProtocolError {
    let detail = |pointer: &str| {
        let details = error["data"].as_array()?;
        details
            .iter()
            .find_map(|detail| detail.pointer(pointer)?.as_str())
    };
    let message = error["message"].as_str().unwrap_or("no message");
    let message = excerpt_of(message, LONGEST_MESSAGE);
    let mut refusal = match error_kind(code, detail("/reason")) {
        Some(kind) => kind.with_message(message),
        None => ErrorKind::Internal.with_message(format!("{message} (its own code is {code})")),
    };
    refusal.field = detail("/fieldViolations/0/field").map(String::from);
    refusal.task_id = detail("/metadata/taskId").map(String::from);
    refusal
}

/// Some kinds share a code, and then the reason tells them apart.
fn error_kind(code: i64, reason: Option<&str>) -> Option<ErrorKind> {
    let with_code = || CODES.iter().filter(|codes| codes.json_rpc == code);
    let with_reason = with_code().find(|codes| Some(codes.reason) == reason);
    let codes = with_reason.or_else(|| with_code().next())?;
    Some(codes.kind)
}

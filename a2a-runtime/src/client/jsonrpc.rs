//! The JSON-RPC binding.

use reqwest::{Method, Url};
use serde_json::{Value, json};

use super::error::ClientError;
use super::http::HttpCall;
use super::refusal;
use crate::protocol::legacy;
use crate::protocol::operation::{Operation, Version};

pub(super) fn request(
    url: &Url,
    version: Version,
    operation: Operation,
    mut params: Value,
) -> Result<HttpCall, ClientError> {
    if version == Version::Legacy {
        params =
            legacy::client::json_rpc_params(operation, params).map_err(ClientError::invalid)?;
    }
    let method = operation.method(version);
    let mut body = json!({ "jsonrpc": "2.0", "id": 1, "method": method });
    body["params"] = params;
    Ok(HttpCall {
        method: Method::POST,
        url: endpoint(url, operation),
        body: Some(body),
    })
}

/// Agno has an endpoint for each method, and its card names only the one that streams.
fn endpoint(url: &Url, operation: Operation) -> Url {
    let mut endpoint = url.clone();
    if let Some(base) = url.path().strip_suffix("/v1/message:stream") {
        match operation {
            Operation::Send => endpoint.set_path(&format!("{base}/v1/message:send")),
            Operation::Cancel => endpoint.set_path(&format!("{base}/v1/tasks:cancel")),
            _ => {}
        }
    }
    endpoint
}

pub(super) fn result(
    version: Version,
    operation: Operation,
    mut response: Value,
) -> Result<Value, ClientError> {
    if let Some(refusal) = refusal::of_json_rpc(&response["error"]) {
        return Err(ClientError::Refused(refusal));
    }
    let Some(result) = response.get_mut("result").map(Value::take) else {
        let fault = "it has neither a result nor an error";
        return Err(ClientError::bad_response(fault));
    };
    match version {
        Version::Current => Ok(result),
        Version::Legacy => {
            legacy::client::json_rpc_result(operation, result).map_err(ClientError::bad_response)
        }
    }
}

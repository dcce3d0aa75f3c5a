//! Floor 1: signed cards. A signature is a JWS over a card's [`payload`], made by [`sign`] and
//! checked by [`verify`].

mod payload;
mod pem;
pub(crate) mod sign;
#[cfg(feature = "client")]
pub(crate) mod verify;

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::error::{Error, FailureKind};

/// An item of a card's `signatures`. Both fields are base64url.
#[derive(Serialize, Deserialize)]
struct Signature {
    protected: String,
    signature: String,
}

/// A signature's protected header.
#[derive(Serialize, Deserialize)]
struct Header {
    alg: String,
    kid: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    typ: Option<String>,
    /// Extensions that a verifier has to know.
    #[serde(skip_serializing_if = "Option::is_none")]
    crit: Option<Value>,
    /// Set on our own signatures, to say which form of the card each one covers. Other verifiers
    /// ignore it.
    #[serde(rename = "a2a-runtime/form", skip_serializing_if = "Option::is_none")]
    form: Option<Form>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Form {
    /// [`payload::exact`]
    Exact,
    /// [`payload::stripped`]
    Stripped,
}

/// A payload as it stands in a JWS: its RFC 8785 form, which sorts the keys itself, in base64url.
fn encode_payload(payload: &Value) -> Result<String, serde_json::Error> {
    let canonical = serde_json_canonicalizer::to_vec(payload)?;
    Ok(BASE64_URL_SAFE_NO_PAD.encode(canonical))
}

fn key_id(given: &str) -> Result<String, Error> {
    match given.trim() {
        "" => Err(Error::new(FailureKind::Setting, "a key needs an id")),
        id => Ok(id.into()),
    }
}

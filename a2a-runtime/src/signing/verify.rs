//! Checking a card's signatures.

use aws_lc_rs::encoding::AsDer;
use aws_lc_rs::signature::{
    self, ParsedPublicKey, RsaPublicKeyComponents, UnparsedPublicKey, VerificationAlgorithm,
};
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use rustls_pki_types::SubjectPublicKeyInfoDer;
use serde::Deserialize;
use serde_json::Value;

use super::{Form, Header, Signature, encode_payload, key_id, payload, pem};
use crate::error::{Error, FailureKind};
use crate::protocol::error::excerpt;

/// Each one is checked against the whole card, which may be megabytes long.
const MAX_SIGNATURES: usize = 32;

/// None with a shared secret, or else anyone could sign with the public key as the secret.
static ALGORITHMS: [(&str, &dyn VerificationAlgorithm); 11] = [
    ("ES256", &signature::ECDSA_P256_SHA256_FIXED),
    ("ES384", &signature::ECDSA_P384_SHA384_FIXED),
    ("ES512", &signature::ECDSA_P521_SHA512_FIXED),
    ("EdDSA", &signature::ED25519),
    ("Ed25519", &signature::ED25519),
    ("RS256", &signature::RSA_PKCS1_2048_8192_SHA256),
    ("RS384", &signature::RSA_PKCS1_2048_8192_SHA384),
    ("RS512", &signature::RSA_PKCS1_2048_8192_SHA512),
    ("PS256", &signature::RSA_PSS_2048_8192_SHA256),
    ("PS384", &signature::RSA_PSS_2048_8192_SHA384),
    ("PS512", &signature::RSA_PSS_2048_8192_SHA512),
];

/// A public key for [`ClientBuilder::verify_card`](crate::ClientBuilder::verify_card).
#[derive(Clone, Debug)]
pub struct VerifyingKey {
    id: String,
    /// In any of the encodings that aws-lc reads.
    bytes: Vec<u8>,
}

impl VerifyingKey {
    /// Reads an ECDSA, Ed25519 or RSA key, for the signatures whose `kid` is `id`.
    ///
    /// # Errors
    ///
    /// If the id is blank, or the text is not such a key.
    pub fn from_pem(id: &str, pem: impl AsRef<[u8]>) -> Result<Self, Error> {
        let id = key_id(id)?;
        let der = pem::read::<SubjectPublicKeyInfoDer<'_>>(pem.as_ref());
        der.and_then(|der| Self::new(&id, der.to_vec()))
            .ok_or_else(|| {
                let message = format!(
                    "the verifying key {id:?} must be the PEM text of a public ECDSA, Ed25519 or \
                     RSA key, as `openssl pkey -pubout` writes it"
                );
                Error::new(FailureKind::Setting, message)
            })
    }

    /// Reads the ECDSA, Ed25519 and RSA keys of a JSON Web Key Set, and passes over any others.
    ///
    /// # Errors
    ///
    /// If the text is not such a set, or none of its keys has a `kid` and can verify.
    pub fn from_jwks(json: impl AsRef<[u8]>) -> Result<Vec<Self>, Error> {
        let set: Value = serde_json::from_slice(json.as_ref())
            .map_err(|error| Error::caused(FailureKind::Setting, "the JWKS is not JSON", error))?;
        let listed = set["keys"].as_array().into_iter().flatten();
        let keys: Vec<_> = listed.filter_map(Self::from_jwk).collect();
        if keys.is_empty() {
            let message = "the JWKS has no ECDSA, Ed25519 or RSA key with a `kid` in its `keys`";
            return Err(Error::new(FailureKind::Setting, message));
        }
        Ok(keys)
    }

    fn from_jwk(jwk: &Value) -> Option<Self> {
        const UNCOMPRESSED_POINT: u8 = 4;
        if jwk["use"] == "enc" {
            return None;
        }
        let field = |name: &str| decode(jwk[name].as_str()?);
        let bytes = match jwk["kty"].as_str()? {
            "EC" => [vec![UNCOMPRESSED_POINT], field("x")?, field("y")?].concat(),
            "OKP" if jwk["crv"] == "Ed25519" => field("x")?,
            "RSA" => {
                // Some libraries write the modulus with a sign byte.
                let n: Vec<_> = field("n")?
                    .into_iter()
                    .skip_while(|byte| *byte == 0)
                    .collect();
                let components = RsaPublicKeyComponents { n, e: field("e")? };
                components.as_der().ok()?.as_ref().to_vec()
            }
            _ => return None,
        };
        Self::new(jwk["kid"].as_str()?, bytes)
    }

    fn new(id: &str, bytes: Vec<u8>) -> Option<Self> {
        let is_usable = ALGORITHMS
            .iter()
            .any(|(_, algorithm)| ParsedPublicKey::new(*algorithm, &bytes).is_ok());
        is_usable.then(|| Self {
            id: id.into(),
            bytes,
        })
    }

    fn verifies(&self, signature: &Signature, header: &Header, encoded_payload: &str) -> bool {
        let Some((_, algorithm)) = ALGORITHMS.iter().find(|(name, _)| *name == header.alg) else {
            return false;
        };
        let Some(bytes) = decode(&signature.signature) else {
            return false;
        };
        let input = format!("{}.{encoded_payload}", signature.protected);
        let key = UnparsedPublicKey::new(*algorithm, &self.bytes);
        header.crit.is_none() && key.verify(input.as_bytes(), &bytes).is_ok()
    }
}

/// What one of these keys has signed of the card, or else what is wrong with it.
///
/// A signature does not cover fields that the proto lacks, such as the `url` of 0.3. Anyone could
/// have added those, so the caller has to go on with the result, and not with `card`.
pub(crate) fn signed_part(card: &Value, keys: &[VerifyingKey]) -> Result<Value, String> {
    let listed = card["signatures"].as_array().map_or(&[][..], Vec::as_slice);
    if listed.is_empty() {
        return Err("it is not signed".into());
    }
    if listed.len() > MAX_SIGNATURES {
        return Err(format!("it has over {MAX_SIGNATURES} signatures"));
    }
    let exact = Candidate::new(payload::exact(card))?;
    let stripped = Candidate::new(payload::stripped(&exact.payload))?;

    let mut signers = Vec::new();
    for (signature, header) in listed.iter().filter_map(read_signature) {
        let candidates: &[&Candidate] = match header.form {
            None => &[&exact, &stripped],
            Some(Form::Exact) => &[&exact],
            // It was made beside an exact one, which also shows a change of an empty value.
            Some(Form::Stripped) => &[],
        };
        for key in keys.iter().filter(|key| key.id == header.kid) {
            for candidate in candidates {
                if key.verifies(&signature, &header, &candidate.encoded) {
                    return Ok(candidate.payload.clone());
                }
            }
        }
        signers.push(header.kid);
    }
    signers.dedup();
    match keys.iter().find(|key| signers.contains(&key.id)) {
        Some(key) => Err(format!(
            "its signature does not match the key {:?}: the card was changed, or another key \
             signed it",
            key.id
        )),
        None => Err(format!(
            "it is signed by none of the keys of `verify_card`, but by {}",
            excerpt(&format!("{signers:?}"))
        )),
    }
}

/// A form of the card that a signature may cover.
struct Candidate {
    payload: Value,
    encoded: String,
}

impl Candidate {
    fn new(payload: Value) -> Result<Self, String> {
        let encoded = encode_payload(&payload)
            .map_err(|error| format!("it has no canonical form: {error}"))?;
        Ok(Self { payload, encoded })
    }
}

fn read_signature(written: &Value) -> Option<(Signature, Header)> {
    let signature = Signature::deserialize(written).ok()?;
    let header = serde_json::from_slice(&decode(&signature.protected)?).ok()?;
    Some((signature, header))
}

fn decode(base64url: &str) -> Option<Vec<u8>> {
    let unpadded = base64url.trim_end_matches('=');
    BASE64_URL_SAFE_NO_PAD.decode(unpadded).ok()
}

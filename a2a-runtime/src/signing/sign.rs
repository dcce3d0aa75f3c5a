//! Signing a card.

use std::fmt;
use std::sync::Arc;

use aws_lc_rs::error::Unspecified;
use aws_lc_rs::rand::SystemRandom;
use aws_lc_rs::signature::{
    ECDSA_P256_SHA256_FIXED_SIGNING, ECDSA_P384_SHA384_FIXED_SIGNING, EcdsaKeyPair, Ed25519KeyPair,
    RSA_PKCS1_SHA256, RsaKeyPair,
};
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use rustls_pki_types::PrivateKeyDer;
use serde_json::{Value, json};

use super::{Form, Header, Signature, encode_payload, key_id, payload, pem};
use crate::error::{Error, FailureKind, Result};
use crate::protocol::card::AgentCard;

/// A private key for [`Serve::sign_card`](crate::Serve::sign_card).
#[derive(Clone)]
pub struct SigningKey {
    id: String,
    pair: Arc<KeyPair>,
}

impl SigningKey {
    /// Reads a P-256, P-384, Ed25519 or RSA key. Clients find its public half by `id`, which is
    /// the signature's `kid`.
    ///
    /// # Errors
    ///
    /// If the id is blank, or the text is not such a key, or is encrypted.
    pub fn from_pem(id: &str, pem: impl AsRef<[u8]>) -> Result<Self, Error> {
        let id = key_id(id)?;
        let der = pem::read::<PrivateKeyDer<'_>>(pem.as_ref());
        let Some(pair) = der.and_then(|der| KeyPair::from_der(der.secret_der())) else {
            let message = format!(
                "the signing key {id:?} must be the PEM text of a private key, not encrypted: \
                 P-256, P-384, Ed25519, or RSA of at least 2048 bits"
            );
            return Err(Error::new(FailureKind::Setting, message));
        };
        let pair = Arc::new(pair);
        Ok(Self { id, pair })
    }

    fn sign(&self, form: Form, encoded_payload: &str) -> Result<Signature> {
        let header = Header {
            alg: self.pair.algorithm().into(),
            kid: self.id.clone(),
            typ: Some("JOSE".into()),
            crit: None,
            form: Some(form),
        };
        let protected = BASE64_URL_SAFE_NO_PAD.encode(serde_json::to_vec(&header)?);
        let input = format!("{protected}.{encoded_payload}");
        let signature = BASE64_URL_SAFE_NO_PAD.encode(self.pair.sign(input.as_bytes())?);
        Ok(Signature {
            protected,
            signature,
        })
    }
}

impl fmt::Debug for SigningKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SigningKey")
            .field("id", &self.id)
            .finish_non_exhaustive()
    }
}

/// A signature by each key over each form of the card, so that every verifier finds its own.
pub(crate) fn signatures(card: &AgentCard, keys: &[SigningKey]) -> Result<Vec<Value>> {
    let exact = payload::exact(&json!(card));
    let stripped = payload::stripped(&exact);
    let mut forms = vec![(Form::Exact, encode_payload(&exact)?)];
    if stripped != exact {
        forms.push((Form::Stripped, encode_payload(&stripped)?));
    }
    let mut signatures = Vec::new();
    for key in keys {
        for (form, encoded) in &forms {
            signatures.push(json!(key.sign(*form, encoded)?));
        }
    }
    Ok(signatures)
}

enum KeyPair {
    P256(EcdsaKeyPair),
    P384(EcdsaKeyPair),
    Ed25519(Ed25519KeyPair),
    Rsa(RsaKeyPair),
}

impl KeyPair {
    /// Reads PKCS #8, and the older formats that `openssl ecparam` and `genrsa` can write.
    fn from_der(der: &[u8]) -> Option<Self> {
        let on_curve = |curve| EcdsaKeyPair::from_private_key_der(curve, der);
        on_curve(&ECDSA_P256_SHA256_FIXED_SIGNING)
            .map(Self::P256)
            .or_else(|_| on_curve(&ECDSA_P384_SHA384_FIXED_SIGNING).map(Self::P384))
            .or_else(|_| Ed25519KeyPair::from_pkcs8(der).map(Self::Ed25519))
            .or_else(|_| RsaKeyPair::from_pkcs8(der).map(Self::Rsa))
            .or_else(|_| RsaKeyPair::from_der(der).map(Self::Rsa))
            .ok()
    }

    fn algorithm(&self) -> &'static str {
        match self {
            Self::P256(_) => "ES256",
            Self::P384(_) => "ES384",
            Self::Ed25519(_) => "EdDSA",
            Self::Rsa(_) => "RS256",
        }
    }

    fn sign(&self, input: &[u8]) -> Result<Vec<u8>, Unspecified> {
        let random = SystemRandom::new();
        match self {
            Self::P256(pair) | Self::P384(pair) => Ok(pair.sign(&random, input)?.as_ref().into()),
            Self::Ed25519(pair) => Ok(pair.try_sign(input)?.as_ref().into()),
            Self::Rsa(pair) => {
                let mut signature = vec![0; pair.public_modulus_len()];
                pair.sign(&RSA_PKCS1_SHA256, &random, input, &mut signature)?;
                Ok(signature)
            }
        }
    }
}

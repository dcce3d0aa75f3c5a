//! Signing a card, and refusing one that is unsigned or changed.

use std::path::Path;
use std::process::Command;

use a2a_runtime::prelude::*;
use a2a_runtime::{Auth, Client, ClientBuilder, Extension, Serve, SigningKey, VerifyingKey};
use aws_lc_rs::encoding::AsDer;
use aws_lc_rs::signature::{ECDSA_P256_SHA256_FIXED_SIGNING, EcdsaKeyPair, KeyPair};
use base64::Engine;
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD};

use crate::support::*;

const TOKEN: &str = "t0ken";

struct Desk;

/// Grüße, 世界 🌍
#[a2a_agent]
impl Desk {
    async fn run(&self, input: String) -> String {
        input
    }

    /// Doubles a number.
    #[skill]
    async fn double(&self, number: Option<u32>) -> Json<u64> {
        Json(2 * u64::from(number.unwrap_or(0)))
    }

    /// For staff.
    #[skill(private, scopes = ["audit"])]
    async fn audit(&self) {}
}

/// Both halves of a key, in PEM.
pub struct Key {
    id: &'static str,
    private: String,
    public: String,
}

impl Key {
    pub fn new(id: &'static str) -> Self {
        let pair = EcdsaKeyPair::generate(&ECDSA_P256_SHA256_FIXED_SIGNING).unwrap();
        let pem = |label: &str, der: &[u8]| {
            let body = BASE64_STANDARD.encode(der);
            format!("-----BEGIN {label} KEY-----\n{body}\n-----END {label} KEY-----\n")
        };
        Self {
            id,
            private: pem("PRIVATE", pair.to_pkcs8v1().unwrap().as_ref()),
            public: pem("PUBLIC", pair.public_key().as_der().unwrap().as_ref()),
        }
    }

    pub fn signing(&self) -> SigningKey {
        SigningKey::from_pem(self.id, &self.private).unwrap()
    }

    fn verifier(&self) -> ClientBuilder {
        let key = VerifyingKey::from_pem(self.id, &self.public).unwrap();
        Client::builder().bearer(TOKEN).verify_card([key])
    }
}

/// Its card has all that makes canonical forms differ: empty values, numbers, and keys whose
/// order in UTF-16 is not that in UTF-8.
fn desk() -> Serve {
    let mut extension = Extension::optional("https://example.com/ext");
    let params = json!({
        "\u{ff5e}": [1.0, 1e21, 0.000_000_1, u64::MAX, false],
        "🌍": { "none": null, "blank": "", "control": "\u{1}\u{7f}\n" },
        "empty": [],
    });
    extension.params = serde_json::from_value(params).unwrap();
    in_memory(Desk)
        .auth(Auth::bearer(TOKEN))
        .extension(extension)
}

/// The card has to name the server's address before the server has one, so a router is hosted.
async fn served(server: Serve) -> Wire {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let wire = Wire::new(&format!("http://{}", listener.local_addr().unwrap()));
    let mounted = server.public_url(&wire.invoke).mount().await.unwrap();
    tokio::spawn(async move { axum::serve(listener, mounted.router()).await });
    wire
}

#[tokio::test]
async fn a_signed_card_is_accepted_with_the_old_key_and_the_new() {
    let keys = [Key::new("old"), Key::new("new")];
    let server = desk().sign_card(keys[0].signing());
    let agent = served(server.sign_card(keys[1].signing())).await;
    for key in &keys {
        let client = key.verifier().connect(&agent.base).await.unwrap();
        assert_eq!(client.send("hi").await.unwrap().text(), "hi");
        assert_eq!(client.card().skills.len(), 2);
        assert_eq!(client.extended_card().await.unwrap().skills.len(), 3);
    }
    assert_eq!(agent.card().await, agent.card().await);
    Client::connect(&agent.base).await.unwrap();
}

#[tokio::test]
async fn a_card_that_no_known_key_has_signed_is_refused() {
    let key = Key::new("ours");
    for (server, expected) in [
        (desk(), "it is not signed"),
        (desk().sign_card(Key::new("theirs").signing()), "\"theirs\""),
        (
            desk().sign_card(Key::new("ours").signing()),
            "does not match",
        ),
    ] {
        let agent = served(server).await;
        let connected = key.verifier().connect(&agent.base).await;
        assert_has(connected.unwrap_err(), expected);
        let given = key.verifier().with_card(agent.card().await);
        assert_has(given.unwrap_err(), expected);
    }

    let card = served(desk().sign_card(key.signing())).await.card().await;
    assert!(Client::builder().verify_card([]).with_card(&card).is_err());
    let header = BASE64_URL_SAFE_NO_PAD.encode(r#"{"alg":"none","kid":"ours"}"#);
    let unsecured = json!([{ "protected": header, "signature": "" }]);
    let too_many = json!(vec![&card["signatures"][0]; 33]);
    for signatures in [unsecured, too_many, json!([7, {}]), json!("yes")] {
        let card = with(card.clone(), "signatures", signatures);
        assert_has(key.verifier().with_card(card).unwrap_err(), "sign");
    }
}

/// The JSON pointer of each string, number and boolean.
fn scalars(value: &Value, pointer: String, found: &mut Vec<String>) {
    match value {
        Value::Object(fields) => {
            for (name, field) in fields {
                let name = name.replace('~', "~0").replace('/', "~1");
                scalars(field, format!("{pointer}/{name}"), found);
            }
        }
        Value::Array(items) => {
            for (index, item) in items.iter().enumerate() {
                scalars(item, format!("{pointer}/{index}"), found);
            }
        }
        _ => found.push(pointer),
    }
}

#[tokio::test]
async fn a_change_to_any_value_is_refused() {
    let key = Key::new("ours");
    let card = served(desk().sign_card(key.signing())).await.card().await;
    let verifier = key.verifier();
    verifier.clone().with_card(&card).unwrap();

    let mut pointers = Vec::new();
    scalars(&card, String::new(), &mut pointers);
    pointers.retain(|pointer| !pointer.starts_with("/signatures"));
    assert!(pointers.len() > 50);
    for pointer in pointers {
        let mut changed = card.clone();
        let value = changed.pointer_mut(&pointer).unwrap();
        *value = value
            .as_bool()
            .map_or(json!("changed"), |flag| json!(!flag));
        let refusal = verifier.clone().with_card(changed).expect_err(&pointer);
        assert_has(refusal, "does not match");
    }
    // The SDKs' form of a card leaves this one out, since it has no scopes.
    let open = with(card, "securityRequirements", json!([]));
    assert_has(verifier.with_card(open).unwrap_err(), "does not match");
}

#[tokio::test]
async fn a_field_that_no_signature_covers_is_not_used() {
    let key = Key::new("ours");
    let agent = served(desk().sign_card(key.signing())).await;
    let mut card = agent.card().await;
    card["url"] = json!("http://127.0.0.1:1/added");
    card["icon_url"] = json!("http://127.0.0.1:1/added");
    card["supportedInterfaces"][0]["protocol_version"] = json!("added");
    let client = key.verifier().with_card(card).unwrap();
    assert_lacks(json!(client.card()), "added");
    assert_eq!(client.send("hi").await.unwrap().text(), "hi");
}

#[tokio::test]
async fn a_key_is_read_as_people_paste_it() {
    let key = Key::new(" ours\n");
    for pasted in [
        key.private.replace('\n', "\r\n"),
        key.private.replace('\n', "\n    "),
        json!(key.private).to_string(),
        format!("\u{feff}{}{}", key.public, key.private),
    ] {
        let signing = SigningKey::from_pem("ours", pasted).unwrap();
        assert_eq!(format!("{signing:?}"), "SigningKey { id: \"ours\", .. }");
        let agent = served(desk().sign_card(signing)).await;
        key.verifier().connect(&agent.base).await.unwrap();
    }
}

#[tokio::test]
async fn a_wrong_key_or_no_public_url_is_refused_at_the_start() {
    let key = Key::new("ours");
    for wrong in [&key.public, "card-key.pem", ""] {
        let error = SigningKey::from_pem("ours", wrong).unwrap_err();
        assert_has(error, "PEM text of a private key");
    }
    let error = VerifyingKey::from_pem("ours", &key.private).unwrap_err();
    assert_has(&error, "-pubout");
    assert_lacks(error, key.private.lines().nth(1).unwrap());
    assert_has(SigningKey::from_pem(" ", &key.private).unwrap_err(), "id");
    let secret = r#"{"keys": [{"kty": "oct", "kid": "ours", "k": "AAAA"}]}"#;
    assert_has(VerifyingKey::from_jwks(secret).unwrap_err(), "has no");

    let local = desk().sign_card(key.signing());
    assert_has(refusal(local).await, "A2A_PUBLIC_INVOKE_URL");
}

fn run(command: &mut Command) -> String {
    let ran = command.output().unwrap();
    assert!(
        ran.status.success(),
        "{}",
        String::from_utf8_lossy(&ran.stderr)
    );
    String::from_utf8(ran.stdout).unwrap()
}

fn python_sdk(arguments: &[&str]) -> String {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/interop");
    let mut python = Command::new(folder.join(".venv/bin/python"));
    run(python.arg(folder.join("signing.py")).args(arguments))
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs the official SDKs and openssl"]
async fn the_python_sdk_verifies_our_signature_and_we_verify_its() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("key.pem");
    let file = path.to_str().unwrap();
    for (algorithm, generate) in [
        ("ES256", "ecparam -name prime256v1 -genkey"),
        (
            "ES384",
            "genpkey -algorithm EC -pkeyopt ec_paramgen_curve:P-384",
        ),
        ("EdDSA", "genpkey -algorithm ed25519"),
        ("RS256", "genpkey -algorithm RSA"),
        ("RS256", "genrsa -traditional 2048"),
    ] {
        let private = run(Command::new("openssl").args(generate.split(' ')));
        std::fs::write(file, &private).unwrap();
        let public = run(Command::new("openssl").args(["pkey", "-pubout", "-in", file]));
        let id = "interop";
        let key = Key {
            id,
            private,
            public,
        };
        let agent = served(desk().sign_card(key.signing())).await;
        key.verifier().connect(&agent.base).await.unwrap();

        let printed = python_sdk(&[&agent.base, algorithm, file]);
        let theirs: Value = serde_json::from_str(&printed).unwrap();
        let card = &theirs["card"];
        assert_eq!(card["name"], "signed by Python");
        let from_jwks = VerifyingKey::from_jwks(theirs["jwks"].to_string()).unwrap();
        for verifier in [key.verifier(), Client::builder().verify_card(from_jwks)] {
            let client = verifier.clone().with_card(card).unwrap();
            assert_eq!(client.card().name, "signed by Python");
            let changed = with(card.clone(), "version", "2");
            assert_has(verifier.with_card(changed).unwrap_err(), "does not match");
        }
    }
}

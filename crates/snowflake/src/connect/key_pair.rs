//! Signing in with a private key.

use std::time::{SystemTime, UNIX_EPOCH};

use aws_lc_rs::encoding::AsDer;
use aws_lc_rs::rand::SystemRandom;
use aws_lc_rs::signature::{KeyPair, RSA_PKCS1_SHA256, RsaKeyPair};
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use bokashi_policy::{Code, Problem};
use pkcs8::{EncryptedPrivateKeyInfo, SecretDocument};
use serde_json::json;
use sha2::{Digest, Sha256};

use super::{Account, Failure};

/// Long enough for a sign-in's retries.
const SECONDS: u64 = 300;

pub(super) fn read(pem: &str, passphrase: Option<&str>) -> Result<RsaKeyPair, Problem> {
    let unreadable = || {
        Code::InvalidPlace
            .error("its private key is not an RSA key in PEM")
            .help("make one with `openssl genrsa 2048 | openssl pkcs8 -topk8 -v2 aes256 -out key.p8`")
    };
    let locked = |cause: &str| {
        Code::SignInFailed
            .error(format!("its private key {cause}"))
            .help("set `private_key_file_pwd` or PRIVATE_KEY_PASSPHRASE")
    };
    let (label, document) = SecretDocument::from_pem(pem.trim()).map_err(|_| unreadable())?;
    let key = match label {
        "RSA PRIVATE KEY" => RsaKeyPair::from_der(document.as_bytes()),
        "ENCRYPTED PRIVATE KEY" => {
            let encrypted = EncryptedPrivateKeyInfo::try_from(document.as_bytes()).map_err(|_| unreadable())?;
            let plain = encrypted.decrypt(passphrase.ok_or_else(|| locked("needs a passphrase"))?);
            RsaKeyPair::from_pkcs8(plain.map_err(|_| locked("has another passphrase"))?.as_bytes())
        }
        _ => RsaKeyPair::from_pkcs8(document.as_bytes()),
    };
    key.map_err(|_| unreadable())
}

/// A JSON Web Token that proves the key to this account.
pub(super) fn token(key: &RsaKeyPair, account: &Account, user: &str) -> Result<String, Failure> {
    let unusable = |_| Failure::other("the private key cannot sign");
    let fingerprint = BASE64_STANDARD.encode(Sha256::digest(key.public_key().as_der().map_err(unusable)?.as_ref()));
    let subject = format!("{}.{user}", account.name).to_uppercase();
    let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs();
    let claims =
        json!({ "iss": format!("{subject}.SHA256:{fingerprint}"), "sub": subject, "iat": now, "exp": now + SECONDS });
    let parts = [json!({ "alg": "RS256", "typ": "JWT" }), claims];
    let signed = parts.map(|it| BASE64_URL_SAFE_NO_PAD.encode(it.to_string())).join(".");
    let mut signature = vec![0; key.public_modulus_len()];
    key.sign(&RSA_PKCS1_SHA256, &SystemRandom::new(), signed.as_bytes(), &mut signature).map_err(unusable)?;
    Ok(format!("{signed}.{}", BASE64_URL_SAFE_NO_PAD.encode(signature)))
}

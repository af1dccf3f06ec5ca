//! `sslmode`, with libpq's meaning.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use bokashi_policy::{Code, Problem};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{
    WebPkiSupportedAlgorithms, aws_lc_rs, verify_tls12_signature, verify_tls13_signature_with_raw_key,
};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};
use tokio_postgres::config::SslMode;
use tokio_postgres_rustls::MakeRustlsConnect;
use x509_cert::Certificate;
use x509_cert::der::oid::db::rfc4519::COMMON_NAME;
use x509_cert::der::{Decode, Encode};
use x509_cert::ext::pkix::SubjectAltName;

use super::Conninfo;
use super::user_files::in_home;

const MODES: [&str; 6] = ["disable", "allow", "prefer", "require", "verify-ca", "verify-full"];

/// The ways to try connecting, in order, and the TLS settings for them.
pub(super) fn attempts(server: &Conninfo) -> Result<(&'static [SslMode], MakeRustlsConnect), Problem> {
    let uses_system_roots = server.get("sslrootcert") == Some("system");
    let mode = server.get("sslmode").unwrap_or(if uses_system_roots { "verify-full" } else { "prefer" });
    let is_socket = server.get("host").is_some_and(|host| host.starts_with('/')) && server.get("hostaddr").is_none();
    let attempts: &[SslMode] = match mode {
        _ if !MODES.contains(&mode) => return Err(Code::InvalidPlace.error("unknown `sslmode`").suggest(mode, MODES)),
        _ if is_socket => &[SslMode::Disable],
        "disable" => &[SslMode::Disable],
        "allow" => &[SslMode::Disable, SslMode::Require],
        "prefer" => &[SslMode::Prefer, SslMode::Disable],
        _ => &[SslMode::Require],
    };
    let uses_tls = attempts != [SslMode::Disable];
    let provider = Arc::new(aws_lc_rs::default_provider());
    let verifier = Verifier {
        roots: if uses_tls { roots(server, mode.starts_with("verify"))? } else { None },
        // Any of the public authorities will sign for anyone's own name.
        checks_name: mode == "verify-full" || uses_system_roots,
        algorithms: provider.signature_verification_algorithms,
    };
    let invalid = |cause: Error| {
        Code::CannotConnect.error(format!("cannot set up TLS: {cause}")).help("check `sslcert` and `sslkey`")
    };
    let builder =
        ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions().map_err(invalid)?;
    let builder = builder.dangerous().with_custom_certificate_verifier(Arc::new(verifier));
    let certificate = path(server, "sslcert", "postgresql.crt");
    let config = if uses_tls && certificate.exists() {
        let key = path(server, "sslkey", "postgresql.key");
        let key = PrivateKeyDer::from_pem_file(&key).map_err(|_| unreadable(&key, "an unencrypted PEM key"))?;
        builder.with_client_auth_cert(certificates(&certificate)?, key).map_err(invalid)?
    } else {
        builder.with_no_client_auth()
    };
    Ok((attempts, MakeRustlsConnect::new(config)))
}

fn path(server: &Conninfo, parameter: &str, default: &str) -> PathBuf {
    server.get(parameter).map_or_else(|| in_home(".postgresql").join(default), PathBuf::from)
}

fn unreadable(path: &Path, expected: &str) -> Problem {
    Code::CannotRead
        .error(format!("cannot read {} as {expected}", path.display()))
        .help("check `sslrootcert`, `sslcert` and `sslkey`")
}

fn certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>, Problem> {
    let read = CertificateDer::pem_file_iter(path).and_then(Iterator::collect::<Result<Vec<_>, _>>);
    read.ok().filter(|certificates| !certificates.is_empty()).ok_or_else(|| unreadable(path, "PEM certificates"))
}

/// As in libpq, a root file that exists is used even where the mode does not demand one.
fn roots(server: &Conninfo, are_required: bool) -> Result<Option<Vec<CertificateDer<'static>>>, Problem> {
    if server.get("sslrootcert") == Some("system") {
        return Ok(Some(rustls_native_certs::load_native_certs().certs));
    }
    let file = path(server, "sslrootcert", "root.crt");
    (are_required || file.exists()).then(|| certificates(&file)).transpose()
}

#[derive(Debug)]
struct Verifier {
    /// `None` accepts any certificate.
    roots: Option<Vec<CertificateDer<'static>>>,
    checks_name: bool,
    algorithms: WebPkiSupportedAlgorithms,
}

fn parse(certificate: &CertificateDer) -> Result<x509_cert::TbsCertificate, Error> {
    Ok(Certificate::from_der(certificate).map_err(|_| CertificateError::BadEncoding)?.tbs_certificate)
}

/// libpq accepts the common name of a certificate that has no alternative names.
fn has_common_name(certificate: &x509_cert::TbsCertificate, name: &ServerName) -> bool {
    let mut attributes = certificate.subject.0.iter().flat_map(|part| part.0.iter());
    matches!(certificate.get::<SubjectAltName>(), Ok(None))
        && attributes.any(|it| it.oid == COMMON_NAME && it.value.value().eq_ignore_ascii_case(name.to_str().as_bytes()))
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        own: &CertificateDer,
        chain: &[CertificateDer],
        name: &ServerName,
        _: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let Some(roots) = &self.roots else { return Ok(ServerCertVerified::assertion()) };
        let fields = parse(own)?;
        let validity = fields.validity.not_before.to_unix_duration().as_secs()
            ..=fields.validity.not_after.to_unix_duration().as_secs();
        // A self-signed certificate is its own root, which the usual check never accepts.
        if !(roots.contains(own) && validity.contains(&now.as_secs())) {
            let mut store = RootCertStore::empty();
            store.add_parsable_certificates(roots.iter().cloned());
            verify_server_cert_signed_by_trust_anchor(
                &ParsedCertificate::try_from(own)?,
                &store,
                chain,
                now,
                self.algorithms.all,
            )?;
        }
        if self.checks_name && !has_common_name(&fields, name) {
            verify_server_name(&ParsedCertificate::try_from(own)?, name)?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        own: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls12_signature(message, own, signed, &self.algorithms)
    }

    /// By the bare key, so that old X.509 v1 certificates work where no chain is checked.
    fn verify_tls13_signature(
        &self,
        message: &[u8],
        own: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let key = parse(own)?.subject_public_key_info.to_der().map_err(|_| CertificateError::BadEncoding)?;
        verify_tls13_signature_with_raw_key(message, &key.into(), signed, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}

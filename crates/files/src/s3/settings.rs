//! The endpoint and the credentials, from AWS's usual variables.

use std::time::Duration;

use bokashi_connector::variable;
use bokashi_policy::{Code, Problem};
use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey as Setting};
use object_store::{ClientConfigKey, RetryConfig};
use url::{Host, Url};

const ATTEMPTS: usize = 10;
const SET_KEYS: &str = "set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY; for a profile or SSO, run \
    `eval \"$(aws configure export-credentials --format env)\"`";

pub(super) struct Settings {
    pub builder: AmazonS3Builder,
    /// The endpoint's host, for messages.
    pub host: String,
    /// Whether a service is to hand out the credentials, as the role of a machine, a container or a pod.
    pub has_role: bool,
}

pub(super) fn no_credentials(cause: &str) -> Problem {
    Code::SignInFailed.error(format!("there are no credentials for S3: {cause}")).help(SET_KEYS)
}

fn is_true(name: &str) -> bool {
    variable(name).is_some_and(|it| it.eq_ignore_ascii_case("true"))
}

pub(super) fn retries(max_retries: usize) -> RetryConfig {
    RetryConfig { max_retries, retry_timeout: Duration::from_secs(180), ..RetryConfig::default() }
}

impl Settings {
    pub fn from_environment(bucket: &str) -> Result<Settings, Problem> {
        // A part of an upload needs longer than the library allows, and not every store deletes in bulk.
        let mut builder = AmazonS3Builder::new()
            .with_config(Setting::Client(ClientConfigKey::Timeout), "120s")
            .with_disable_bulk_delete(true);
        let names = std::env::vars_os().filter_map(|(name, _)| name.into_string().ok());
        for name in names.filter(|it| it.starts_with("AWS_")) {
            if let (Ok(setting), Some(value)) = (name.to_ascii_lowercase().parse(), variable(&name)) {
                builder = builder.with_config(setting, value);
            }
        }
        let attempts = variable("AWS_MAX_ATTEMPTS").and_then(|it| it.parse().ok()).unwrap_or(ATTEMPTS);
        let builder = builder.with_bucket_name(bucket).with_retry(retries(attempts.saturating_sub(1)));
        let (builder, host) = with_endpoint(builder)?;
        if is_true("AWS_SKIP_SIGNATURE") {
            // With keys that are never used, the library looks for no others.
            return Ok(Settings {
                builder: builder.with_access_key_id("").with_secret_access_key(""),
                host,
                has_role: false,
            });
        }
        Ok(Settings { has_role: has_role(&builder)?, builder, host })
    }
}

/// Raw rows and signatures cross a network in the clear only if the user says so.
fn with_endpoint(builder: AmazonS3Builder) -> Result<(AmazonS3Builder, String), Problem> {
    let endpoint = [Setting::S3Endpoint, Setting::Endpoint].iter().find_map(|it| builder.get_config_value(it));
    let Some(endpoint) = endpoint else { return Ok((builder, "Amazon S3".into())) };
    let is_plain = |url: &Url| {
        ["http", "https"].contains(&url.scheme()) && !url.authority().contains('@') && url.query().is_none()
    };
    let url = Url::parse(&endpoint).ok().filter(is_plain).ok_or_else(|| {
        Code::InvalidPlace
            .error("AWS_ENDPOINT_URL is not a server's URL")
            .help("write it as https://HOST or https://HOST:PORT")
    })?;
    let is_loopback = match url.host() {
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        name => name == Some(Host::Domain("localhost")),
    };
    let is_clear = url.scheme() == "http";
    if is_clear && !is_loopback && !is_true("AWS_ALLOW_HTTP") {
        return Err(Code::RawValuesExposed
            .error(format!("the connection to {} would not be encrypted", url.authority()))
            .help("start AWS_ENDPOINT_URL with https://, or set AWS_ALLOW_HTTP=true"));
    }
    Ok((builder.with_allow_http(is_clear), url.authority().into()))
}

/// It follows the library's order. That ends at the instance metadata service, whatever AWS's own switch for it says.
fn has_role(builder: &AmazonS3Builder) -> Result<bool, Problem> {
    let has = |settings: &[Setting]| settings.iter().all(|it| builder.get_config_value(it).is_some());
    match () {
        () if has(&[Setting::AccessKeyId, Setting::SecretAccessKey]) => Ok(false),
        () if has(&[Setting::AccessKeyId]) || has(&[Setting::SecretAccessKey]) => {
            Err(no_credentials("only one of the two keys is set"))
        }
        // The machine's role would be another identity than the one that was asked for.
        () if variable("AWS_PROFILE").is_some() => Err(no_credentials("bokashi does not read AWS_PROFILE")),
        () if has(&[Setting::WebIdentityTokenFile, Setting::RoleArn])
            || has(&[Setting::ContainerCredentialsRelativeUri])
            || has(&[Setting::ContainerCredentialsFullUri, Setting::ContainerAuthorizationTokenFile]) =>
        {
            Ok(true)
        }
        () if is_true("AWS_EC2_METADATA_DISABLED") => Err(no_credentials("no key is set")),
        () => Ok(true),
    }
}

//! Amazon S3, and the stores that speak its protocol.
//!
//! ```text
//! read:  Snapshot (names, sizes, ETags) --> ObjectReader (ranges, each only if the ETag still matches)
//! write: Uploads (multipart, and so invisible) --> publish (completes them all, or puts the old objects back)
//! ```

mod client;
mod failure;
mod publish;
mod reader;
mod settings;
mod snapshot;
mod upload;

use std::path::{Component, Path};

use bokashi_connector::strip_extension;
use bokashi_policy::{Code, Problem};
use object_store::path::Path as Key;
pub use reader::ObjectReader;
pub(crate) use snapshot::Snapshot;
pub(crate) use upload::Uploads;

const SCHEME: &str = "s3://";
/// Other engines open these, and only on a disk.
const LOCAL_ONLY: [&str; 5] = ["sql", "sql.gz", "duckdb", "sqlite", "sqlite3"];

pub fn is_url(path: &Path) -> bool {
    path.as_os_str().as_encoded_bytes().starts_with(SCHEME.as_bytes())
}

/// A bad URL is not shown, since it may hold a secret.
pub(crate) fn bucket_of(url: &Path) -> Result<&str, Problem> {
    let refuse = |cause: &str, help| Err(Code::InvalidPlace.error(format!("this s3:// URL {cause}")).help(help));
    let Some(rest) = url.to_str().and_then(|it| it.strip_prefix(SCHEME)) else {
        return refuse("is not UTF-8", "write s3://BUCKET/KEY");
    };
    let (bucket, key) = rest.split_once('/').unwrap_or((rest, ""));
    let is_named = bucket.starts_with(|c: char| c.is_ascii_alphanumeric())
        && bucket.bytes().all(|it| it.is_ascii_alphanumeric() || b".-_".contains(&it));
    // A key may have a question mark too.
    let has_options = rest.split('/').any(|part| part.split_once('?').is_some_and(|(_, it)| it.contains('=')));
    match LOCAL_ONLY.iter().find(|extension| strip_extension(key, extension).is_some()) {
        _ if bucket.contains([':', '@']) || has_options => refuse(
            "has credentials, a port or options",
            "write s3://BUCKET/KEY, and set AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and AWS_ENDPOINT_URL",
        ),
        _ if !is_named => refuse("names no bucket", "write s3://BUCKET/KEY"),
        _ if key.starts_with('/') || Key::parse(key).is_err() => {
            refuse("has an empty part, `.`, `..` or a control character", "write the key as the store lists it")
        }
        Some(extension) => Err(Code::Unsupported
            .error(format!("a .{extension} file cannot be read or written in a bucket"))
            .help("use a local file, and move it with `aws s3 cp`")),
        None => Ok(bucket),
    }
}

/// `None` above the bucket, and for what no key can spell.
fn key_of(url: &Path) -> Option<Key> {
    let mut parts = url.components();
    parts.nth(1).filter(|_| is_url(url))?;
    let names = parts.map(|part| if let Component::Normal(name) = part { name.to_str() } else { None });
    Key::parse(names.collect::<Option<Vec<_>>>()?.join("/")).ok()
}

//! Rows that go into a table in bulk, by way of a temporary stage. They reach neither SQL text nor the local disk.

use std::io::Write;

use aws_lc_rs::cipher::{AES_128, AES_192, AES_256, PaddedBlockEncryptingKey, UnboundCipherKey};
use aws_lc_rs::error::Unspecified;
use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::Compression;
use flate2::write::GzEncoder;
use object_store::aws::AmazonS3Builder;
use object_store::azure::{AzureConfigKey, MicrosoftAzureBuilder};
use object_store::gcp::{GcpCredential, GoogleCloudStorageBuilder};
use object_store::{Attribute, Attributes, ObjectStore, StaticCredentialProvider};
use serde_json::{Value as Json, json};
use sha2::{Digest, Sha256};
use uuid::Uuid;

use super::http::wait_for;
use super::{Failure, Session};
use crate::{literal, qualified};

/// Of JSON. Each such file is compressed and sent from memory.
const FILE_BYTES: usize = 32 << 20;

/// Each row is a line of JSON.
pub(crate) struct Upload<'a> {
    session: &'a Session,
    stage: String,
    pending: Vec<u8>,
    files: usize,
}

/// A file's key under the stage's, its IV, and which key the stage's is.
struct Envelope {
    key: String,
    iv: String,
    description: String,
}

impl<'a> Upload<'a> {
    /// A temporary stage needs no privilege but USAGE on its schema, and no other session can see it.
    pub fn open(session: &'a Session, [database, schema]: [&str; 2]) -> Result<Upload<'a>, Failure> {
        let stage = qualified([database, schema, &format!("BOKASHI_UPLOAD_{:X}", Uuid::new_v4().simple())]);
        session.execute(&format!("create or replace temporary stage {stage}"))?;
        Ok(Upload { session, stage, pending: Vec::new(), files: 0 })
    }

    pub fn add(&mut self, lines: &[u8]) -> Result<(), Failure> {
        self.pending.extend(lines);
        if self.pending.len() >= FILE_BYTES { self.send() } else { Ok(()) }
    }

    /// `cells` are the table's columns, over the row `$1`. The caller must count the rows that went in.
    pub fn copy_into(mut self, table: &str, cells: &str) -> Result<(), Failure> {
        self.send()?;
        let stage = literal(&format!("@{}", self.stage));
        // A row that fails is passed over and not raised, which would put a value in the query history.
        let options = "file_format = (type = json) on_error = continue";
        self.session.execute_once(&format!("copy into {table} from (select {cells} from {stage}) {options}"))
    }

    fn send(&mut self) -> Result<(), Failure> {
        if self.pending.is_empty() {
            return Ok(());
        }
        let (name, mut packer) =
            (format!("rows_{}.json.gz", self.files), GzEncoder::new(Vec::new(), Compression::fast()));
        let mut file = packer
            .write_all(&std::mem::take(&mut self.pending))
            .and_then(|()| packer.finish())
            .map_err(Failure::other)?;
        // The server only says where the file goes. Its credentials are short-lived, so each file asks anew.
        let stage = literal(&format!("@{}", self.stage));
        let put =
            format!("put 'file:///{name}' {stage} auto_compress = false source_compression = gzip overwrite = true");
        let answer = self.session.submit(&put, None, true)?;
        let (place, digest) =
            (answer.stage_info.ok_or_else(Failure::unexpected)?, BASE64_STANDARD.encode(Sha256::digest(&file)));
        let material = answer.encryption_material.map(|it| if it.is_array() { it[0].clone() } else { it });
        let envelope = material.filter(Json::is_object).map(|it| encrypt(&mut file, &it)).transpose();
        let envelope = envelope.map_err(|_| Failure::other("the stage's key cannot be used"))?;

        let (bucket, folder) =
            place["location"].as_str().and_then(|it| it.split_once('/')).ok_or_else(Failure::unexpected)?;
        let path = object_store::path::Path::parse(format!("{folder}{name}")).map_err(|_| Failure::unexpected())?;
        let store = store(&place, bucket, self.session.is_encrypted())?;
        let attributes =
            metadata(&place, digest, envelope).into_iter().map(|(name, it)| (Attribute::Metadata(name.into()), it));
        wait_for(store.put_opts(&path, file.into(), Attributes::from_iter(attributes).into()))?.map_err(not_stored)?;
        self.files += 1;
        Ok(())
    }
}

impl Drop for Upload<'_> {
    fn drop(&mut self) {
        drop(self.session.execute(&format!("drop stage if exists {}", self.stage)));
    }
}

/// The store's own message has the URL, and so perhaps a signature.
fn not_stored(failure: object_store::Error) -> Failure {
    let text = failure.to_string();
    let status = text.split_once("status code: ").and_then(|(_, rest)| rest.get(..3));
    let cause = status.map_or("cannot be reached".into(), |status| format!("answered HTTP {status}"));
    Failure::other(format!("the stage's storage {cause}; the network must allow what SYSTEM$ALLOWLIST() lists"))
}

fn encrypt(file: &mut Vec<u8>, material: &Json) -> Result<Envelope, Unspecified> {
    let of_stage = BASE64_STANDARD.decode(material["queryStageMasterKey"].as_str().ok_or(Unspecified)?);
    let of_stage = of_stage.map_err(|_| Unspecified)?;
    let algorithm = match of_stage.len() {
        16 => &AES_128,
        24 => &AES_192,
        _ => &AES_256,
    };
    let mut key = vec![0; of_stage.len()];
    aws_lc_rs::rand::fill(&mut key)?;
    let context = PaddedBlockEncryptingKey::cbc_pkcs7(UnboundCipherKey::new(algorithm, &key)?)?.encrypt(file)?;
    PaddedBlockEncryptingKey::ecb_pkcs7(UnboundCipherKey::new(algorithm, &of_stage)?)?.encrypt(&mut key)?;
    let (id, bits) = (material["smkId"].to_string(), (of_stage.len() * 8).to_string());
    Ok(Envelope {
        key: BASE64_STANDARD.encode(key),
        iv: BASE64_STANDARD.encode(<&[u8]>::try_from(&context)?),
        description: json!({ "queryId": material["queryId"], "smkId": id.trim_matches('"'), "keySize": bits })
            .to_string(),
    })
}

/// What Snowflake reads beside the file, by each cloud's names.
fn metadata(place: &Json, digest: String, envelope: Option<Envelope>) -> Vec<(&'static str, String)> {
    let mut all = vec![(if place["locationType"] == "AZURE" { "sfcdigest" } else { "sfc-digest" }, digest)];
    match envelope {
        Some(Envelope { key, iv, description }) if place["locationType"] == "S3" => {
            all.extend([("x-amz-key", key), ("x-amz-iv", iv), ("x-amz-matdesc", description)]);
        }
        Some(Envelope { key, iv, description }) => {
            let data = json!({
                "EncryptionMode": "FullBlob",
                "WrappedContentKey": { "KeyId": "symmKey1", "EncryptedKey": key, "Algorithm": "AES_CBC_256" },
                "EncryptionAgent": { "Protocol": "1.0", "EncryptionAlgorithm": "AES_CBC_256" },
                "ContentEncryptionIV": iv,
                "KeyWrappingMetadata": { "EncryptionLibrary": "Java 5.3.0" },
            });
            all.extend([("encryptiondata", data.to_string()), ("matdesc", description)]);
        }
        None => {}
    }
    all
}

/// It uses the stage's own credentials, and never looks for others.
fn store(place: &Json, bucket: &str, is_encrypted: bool) -> Result<Box<dyn ObjectStore>, Failure> {
    let field = |value: &Json| value.as_str().filter(|it| !it.is_empty()).map(String::from);
    let secret = |name: &str| {
        field(&place["creds"][name])
            .ok_or_else(|| Failure::other("Snowflake gave no credentials for the stage's storage"))
    };
    let host = field(&place["endPoint"]);
    // Only an account on this machine has no TLS, and then its storage must be here too.
    let local =
        host.as_ref().filter(|it| !is_encrypted && it.starts_with("127.0.0.1:")).map(|it| format!("http://{it}"));
    let options = object_store::ClientOptions::new().with_allow_http(local.is_some()).with_timeout_disabled();
    let built: Result<Box<dyn ObjectStore>, _> = match place["locationType"].as_str() {
        Some("S3") => {
            let region = field(&place["region"]).unwrap_or("us-east-1".into());
            let usual = format!("s3.{region}.amazonaws.com{}", if region.starts_with("cn-") { ".cn" } else { "" });
            let builder =
                AmazonS3Builder::new().with_bucket_name(bucket).with_region(region).with_client_options(options);
            let builder =
                builder.with_access_key_id(secret("AWS_KEY_ID")?).with_secret_access_key(secret("AWS_SECRET_KEY")?);
            let builder = secret("AWS_TOKEN").into_iter().fold(builder, AmazonS3Builder::with_token);
            let builder = builder.with_virtual_hosted_style_request(local.is_none());
            builder
                .with_endpoint(local.unwrap_or(format!("https://{bucket}.{}", host.unwrap_or(usual))))
                .build()
                .map(|it| Box::new(it) as _)
        }
        Some("AZURE") => {
            let account = field(&place["storageAccount"]).ok_or_else(Failure::unexpected)?;
            let host = host.as_deref().map_or("core.windows.net", |it| it.trim_start_matches("blob."));
            let builder =
                MicrosoftAzureBuilder::new().with_endpoint(local.unwrap_or(format!("https://{account}.blob.{host}")));
            let builder = builder.with_account(account).with_container_name(bucket).with_client_options(options);
            builder.with_config(AzureConfigKey::SasKey, secret("AZURE_SAS_TOKEN")?).build().map(|it| Box::new(it) as _)
        }
        Some("GCS") => {
            let token = StaticCredentialProvider::new(GcpCredential { bearer: secret("GCS_ACCESS_TOKEN")? });
            let builder = GoogleCloudStorageBuilder::new().with_bucket_name(bucket).with_client_options(options);
            let url = local.unwrap_or(format!("https://{}", host.as_deref().unwrap_or("storage.googleapis.com")));
            builder.with_base_url(&url).with_credentials(std::sync::Arc::new(token)).build().map(|it| Box::new(it) as _)
        }
        _ => return Err(Failure::other("the stage is on a kind of storage that bokashi does not know")),
    };
    built.map_err(not_stored)
}

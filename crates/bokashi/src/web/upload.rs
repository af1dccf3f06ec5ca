//! An uploaded file, in a private folder that goes when it is dropped.

use std::io::{self, Write};
use std::path::PathBuf;
use std::time::Duration;

use axum::body::{Body, HttpBody};
use axum::http::StatusCode;
use bokashi_policy::{Code, Reason};
use futures_util::StreamExt;
use tempfile::TempDir;

use super::api::Refusal;

const LONGEST_NAME: usize = 255;
/// For each next piece, so that a stalled upload gives up its turn.
const PATIENCE: Duration = Duration::from_secs(60);

pub(super) struct Upload {
    pub path: PathBuf,
    folder: TempDir,
}

impl Upload {
    pub async fn receive(name: &str, body: Body, megabytes: u64) -> Result<Upload, Refusal> {
        let is_odd = |c: char| c.is_control() || c == '/' || c == '\\' || (cfg!(windows) && c == ':');
        if name.contains(is_odd) || name.starts_with('.') || !(1..=LONGEST_NAME).contains(&name.len()) {
            return Err(Refusal(
                StatusCode::BAD_REQUEST,
                Code::InvalidName
                    .error("the file's name cannot be used")
                    .help("rename it")
                    .because(Reason::UnusableFileName),
            ));
        }
        let too_large = || {
            let problem = Code::TooLarge
                .error(format!("the file is larger than {megabytes} MB"))
                .help("split it")
                .because(Reason::FileTooLarge { megabytes });
            Refusal(StatusCode::PAYLOAD_TOO_LARGE, problem)
        };
        let mut room = megabytes.saturating_mul(1_000_000);
        if body.size_hint().lower() > room {
            return Err(too_large());
        }
        let failed = |cause: &dyn std::fmt::Display| {
            Refusal(
                StatusCode::BAD_REQUEST,
                Code::CannotConnect
                    .error(format!("the upload failed: {cause}"))
                    .help("try again later")
                    .because(Reason::UploadBroken),
            )
        };
        let upload = Upload::named(name).map_err(|cause| failed(&cause.kind()))?;
        let mut file = std::fs::File::create_new(&upload.path).map_err(|cause| failed(&cause.kind()))?;
        let mut pieces = body.into_data_stream();
        while let Some(piece) = tokio::time::timeout(PATIENCE, pieces.next()).await.map_err(|cause| failed(&cause))? {
            let piece = piece.map_err(|cause| failed(&cause))?;
            room = room.checked_sub(piece.len() as u64).ok_or_else(too_large)?;
            file.write_all(&piece).map_err(|cause| failed(&cause.kind()))?;
        }
        Ok(upload)
    }

    fn named(name: &str) -> io::Result<Upload> {
        let mut builder = tempfile::Builder::new();
        #[cfg(unix)]
        builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
        let folder = builder.prefix("bokashi-upload-").tempdir()?;
        Ok(Upload { path: folder.path().join(name), folder })
    }

    /// As the operator knows it: without the server's folder.
    pub fn shown(&self, text: &str) -> String {
        text.replace(&self.folder.path().join("").display().to_string(), "")
    }
}

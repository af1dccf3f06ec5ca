//! Why a request failed. The library's own messages quote keys, signed requests and the server's whole answer.

use std::error::Error;
use std::path::Path;

use bokashi_policy::{Code, Problem};
use object_store::RetryError;
use object_store::client::HttpError;

use crate::layout::Shown;

/// How the HTTP library refuses a request before it is sent.
const UNSENDABLE: [&str; 2] = ["failed to parse header value", "invalid uri character"];

#[derive(Debug, Clone)]
pub(super) enum Failure {
    /// With the HTTP status, and S3's name for the error if the answer had a body.
    Refused(u16, String),
    /// With the network's own reason.
    Unreachable(String),
    Changed,
    BadKey,
    Unsendable,
    Unexpected,
}

/// What was being done.
#[derive(Clone, Copy)]
pub(super) enum Action {
    List,
    Read,
    Write,
    Remove,
}

impl From<object_store::Error> for Failure {
    fn from(error: object_store::Error) -> Failure {
        let causes = || std::iter::successors(Some(&error as &(dyn Error + 'static)), |&it| it.source());
        let request = causes().find_map(|it| it.downcast_ref::<RetryError>());
        let code = request.and_then(|it| Some(it.body()?.split_once("<Code>")?.1.split_once('<')?.0));
        let code = code.filter(|it| it.len() <= 64 && it.bytes().all(|byte| byte.is_ascii_alphanumeric()));
        match (&error, request.and_then(RetryError::status)) {
            (object_store::Error::InvalidPath { .. }, _) => Failure::BadKey,
            (_, Some(status)) => Failure::Refused(status.as_u16(), code.unwrap_or_default().into()),
            _ if causes().any(|it| it.is::<HttpError>()) => match causes().last().map(ToString::to_string) {
                Some(cause) if UNSENDABLE.contains(&&*cause) => Failure::Unsendable,
                cause => Failure::Unreachable(cause.filter(|it| !it.contains("://")).unwrap_or_default()),
            },
            // A redirect that says nowhere to go has no status.
            _ if request.is_some() => Failure::Refused(301, String::new()),
            _ => Failure::Unexpected,
        }
    }
}

impl Failure {
    pub fn has_status(&self, statuses: &[u16]) -> bool {
        matches!(self, Failure::Refused(status, _) if statuses.contains(status))
    }

    pub fn is_denied(&self) -> bool {
        matches!(self, Failure::Refused(403, code) if code.is_empty() || code == "AccessDenied")
    }

    pub fn problem(&self, action: Action, url: &Path, host: &str) -> Problem {
        let (verb, right, code) = match action {
            Action::List => ("list", "s3:ListBucket", Code::CannotRead),
            Action::Read => ("read", "s3:GetObject", Code::CannotRead),
            Action::Write => ("write", "s3:PutObject, s3:GetObject and s3:DeleteObject", Code::CannotWrite),
            Action::Remove => ("remove", "s3:DeleteObject", Code::CannotWrite),
        };
        let problem = match self {
            _ if self.is_denied() => {
                Code::PermissionDenied.error("access is denied").help(format!("allow {right} there"))
            }
            Failure::Refused(status, name) => refusal(*status, name, host, code),
            Failure::Unreachable(cause) => Code::CannotConnect
                .error(format!("the connection to {host} failed{}{cause}", if cause.is_empty() { "" } else { ": " }))
                .help("check the network, AWS_REGION and AWS_ENDPOINT_URL, and run it again"),
            Failure::Changed => Code::ChangedMeanwhile.error("it changed while it was read").help("run it again"),
            Failure::BadKey => Code::InvalidName
                .error("a key there has an empty part, `.`, `..` or a control character")
                .help("rename it, or name a prefix without it"),
            Failure::Unsendable => Code::InvalidPlace
                .error("an AWS_ variable has a character that cannot be sent")
                .help("look for a line break or a space in it"),
            Failure::Unexpected => {
                code.error(format!("{host} does not answer as S3 does")).help("check AWS_ENDPOINT_URL")
            }
        };
        problem.within(format!("cannot {verb} {}", Shown(url)))
    }
}

fn refusal(status: u16, name: &str, host: &str, code: Code) -> Problem {
    match (status, name) {
        (_, "NoSuchBucket" | "InvalidBucketName") => Code::InvalidPlace
            .error(format!("{host} has no such bucket"))
            .help("check its name; bokashi creates no bucket"),
        (_, "InvalidAccessKeyId" | "SignatureDoesNotMatch" | "ExpiredToken" | "InvalidToken" | "InvalidTokenId")
        | (401, _) => Code::SignInFailed
            .error(format!("{host} refused the credentials ({name})"))
            .help("check AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and AWS_SESSION_TOKEN"),
        (301 | 307, _) | (_, "AuthorizationHeaderMalformed" | "IllegalLocationConstraintException") => {
            Code::InvalidPlace.error("the bucket is in another region").help("set AWS_REGION to the bucket's")
        }
        (_, "InvalidObjectState") => code.error("the object is archived").help("restore it first"),
        _ => code
            .error(format!("{host} answered HTTP {status} {name}").trim_end())
            .help("look that error up in the store's manual, or run it again"),
    }
}

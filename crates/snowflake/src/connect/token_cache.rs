//! The tokens that spare a person the next command's prompt. Each is a file that only they can read.

use std::io::Write;
use std::path::PathBuf;

use bokashi_connector::{digest, variable};

use super::Account;

/// Without a path it keeps nothing. Failing to keep a token costs only a prompt.
pub(super) struct CachedToken(Option<PathBuf>);

impl CachedToken {
    pub fn of(account: &Account, user: &str, kind: &str, is_kept: bool) -> CachedToken {
        let cache = variable("XDG_CACHE_HOME").map(PathBuf::from).or(std::env::home_dir().map(|it| it.join(".cache")));
        let name = digest(&format!("{} {} {kind}", account.url, user.to_uppercase()));
        CachedToken(cache.filter(|_| is_kept).map(|it| it.join("bokashi/snowflake").join(name)))
    }

    pub fn read(&self) -> Option<String> {
        std::fs::read_to_string(self.0.as_ref()?).ok()
    }

    pub fn keep(&self, token: &str) -> Option<()> {
        let (path, folder) = (self.0.as_ref()?, self.0.as_ref()?.parent()?);
        std::fs::create_dir_all(folder).ok()?;
        // A temporary file has the mode 0600 from the start.
        let mut file = tempfile::NamedTempFile::new_in(folder).ok()?;
        file.write_all(token.as_bytes()).ok()?;
        file.persist(path).ok().map(drop)
    }

    pub fn forget(&self) {
        self.0.iter().for_each(|path| drop(std::fs::remove_file(path)));
    }
}

//! Downloads a model from Hugging Face, once. The hub's own crate would bring a second transfer protocol with it.

use std::error::Error;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use bokashi_policy::{Code, Problem};

use crate::tagger::FILES;

const PATIENCE: Duration = Duration::from_secs(300);

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|it| !it.is_empty())
}

/// Whether it has the form `owner/model`.
pub(crate) fn is_name(name: &str) -> bool {
    let is_part = |part: &str| {
        part.starts_with(|c: char| c.is_ascii_alphanumeric())
            && part.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
    };
    name.split_once('/').is_some_and(|(owner, model)| is_part(owner) && is_part(model))
}

/// The folder that has its files. It appears only once it is whole, and is then used without asking the hub.
pub(crate) fn fetch(name: &str) -> Result<PathBuf, Problem> {
    let cache = variable("XDG_CACHE_HOME").map(PathBuf::from).or_else(|| Some(std::env::home_dir()?.join(".cache")));
    let homeless = || Code::MissingVariable.error("there is no folder to keep it in").help("set XDG_CACHE_HOME");
    let folder = cache.ok_or_else(homeless)?.join("bokashi/models").join(name);
    if !folder.is_dir() {
        download(name, &folder).map_err(|cause| {
            let causes = std::iter::successors(Some(&*cause), |it| (*it).source());
            let causes = Vec::from_iter(causes.map(ToString::to_string)).join(": ");
            Code::CannotRead
                .error(format!("it is no folder beside the policy, and cannot be downloaded: {causes}"))
                .help(format!("check its name, or give a folder that has {}", FILES.join(", ")))
        })?;
    }
    Ok(folder)
}

fn download(name: &str, folder: &Path) -> Result<(), Box<dyn Error>> {
    if variable("HF_HUB_OFFLINE").is_some_and(|it| it != "0") {
        return Err("HF_HUB_OFFLINE is set".into());
    }
    let parent = folder.parent().unwrap_or(folder);
    std::fs::create_dir_all(parent)?;
    let (aside, hub) =
        (tempfile::tempdir_in(parent)?, variable("HF_ENDPOINT").unwrap_or("https://huggingface.co".into()));
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        let client = reqwest::Client::builder().connect_timeout(PATIENCE / 10).read_timeout(PATIENCE).build()?;
        for file in FILES {
            let mut request = client.get(format!("{}/{name}/resolve/main/{file}", hub.trim_end_matches('/')));
            if let Some(token) = variable("HF_TOKEN") {
                request = request.bearer_auth(token);
            }
            // A URL may hold a password, or a signature.
            let mut response = request.send().await.map_err(reqwest::Error::without_url)?;
            if !response.status().is_success() {
                return Err(format!("the hub answers {} for {file}", response.status()).into());
            }
            let mut stored = std::fs::File::create(aside.path().join(file))?;
            while let Some(chunk) = response.chunk().await.map_err(reqwest::Error::without_url)? {
                stored.write_all(&chunk)?;
            }
            stored.sync_all()?;
        }
        Ok::<_, Box<dyn Error>>(())
    })?;
    // Another run may have been quicker.
    Ok(std::fs::rename(aside.path(), folder).or_else(|cause| if folder.is_dir() { Ok(()) } else { Err(cause) })?)
}

//! Finds people's names with a language model, for `scrub`. Internal to bokashi: not a stable interface.
#![doc(hidden)]

#[cfg(feature = "candle")]
mod hub;
#[cfg(feature = "candle")]
mod tagger;

use std::path::Path;
use std::sync::Arc;

use bokashi_mask::Recognizer;
use bokashi_policy::Problem;

/// `name` is a folder, by its path from `base`, or a model on the hub.
pub fn open(name: &str, base: &Path) -> Result<Arc<dyn Recognizer>, Problem> {
    load(name, base).map_err(|problem| problem.within(format!("the model `{name}`")))
}

#[cfg(feature = "candle")]
fn load(name: &str, base: &Path) -> Result<Arc<dyn Recognizer>, Problem> {
    let own = base.join(name);
    let folder = if own.is_dir() || !hub::is_name(name) { own } else { hub::fetch(name)? };
    Ok(Arc::new(tagger::Tagger::load(&folder)?))
}

#[cfg(not(feature = "candle"))]
fn load(_: &str, _: &Path) -> Result<Arc<dyn Recognizer>, Problem> {
    Err(bokashi_policy::Code::Unsupported
        .error("this build of bokashi cannot run models")
        .help("install the wheel, or build with `--features model`; or write just `scrub`"))
}

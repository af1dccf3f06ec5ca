//! Reads and checks the files of a load. Internal to bokashi: not a stable interface.
//!
//! ```text
//! files --header--> Sheet --cells, on all cores--> Loader::stage --> Loader::merge, or Loader::give_up
//!                              `--> flaws <----------------------------'
//! ```
#![doc(hidden)]

mod cell;
mod feed;
mod hidden;
mod infer;
mod precision;
mod preview;
mod sheet;
mod staged;

pub use bokashi_files::{Entry, Kind, Storage, check_whole, is_url, real_path};
pub use feed::Feed;
pub use infer::infer;
pub use preview::Preview;
pub use sheet::{Reading, Sheet};

//! Masking and access control as code, for warehouses and dbt.
//!
//! This library gives a program the masks of a `bokashi.yml`, with the same bytes as in every copy and masked view.
//! For the jobs themselves, run the binary with `--json`.
//!
//! ```
//! use bokashi::{Key, Policy};
//!
//! let policy = Policy::parse("{ version: 1, tags: { mail: { weak: email, strong: hash } } }")?;
//! let key = Key::from_pepper("a secret of 16 bytes or more")?;
//!
//! let weak = policy.masker("mail", "weak", &key)?;
//! assert_eq!(weak.mask(Some("hanako@example.jp"))?.as_deref(), Some("*****@example.jp"));
//! # Ok::<(), bokashi::Error>(())
//! ```
#![deny(missing_docs)]

mod cli;
mod engines;
mod library;
mod web;

#[doc(hidden)]
pub use cli::run as run_command_line;
pub use library::{Error, Key, Masker, Policy};

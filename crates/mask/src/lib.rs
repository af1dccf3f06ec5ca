//! The masks. Internal to bokashi: not a stable interface.
//!
//! ```text
//! Mask + Type --compile--> IR --+-- eval     the definition
//!                               +-- sql      one expression for a dialect
//!                native kernels, tested against eval
//! ```
#![doc(hidden)]

mod catalogue;
mod compile;
mod decimal;
mod domain;
mod eval;
mod fake;
mod ir;
mod json_path;
mod key;
mod native;
mod predicate;
mod scrub;
mod spelling;
mod sql;
mod types;
mod value;

pub use catalogue::{Algorithm, Mask, Unit};
pub use compile::MaskMismatch;
pub use decimal::Decimal;
pub use fake::{People, kinds as fake_kinds, known_names};
pub use json_path::{JsonPath, Miss};
pub use key::{Key, KeyError};
pub use native::{BadCell, CellMasker, Cells, Masker};
pub use predicate::{Lookup, Operand, Predicate, Test};
pub use scrub::{Recognizer, Recognizers, Redactor, Scrub};
pub use spelling::{Conventions, DateOrder, DecimalMark, Unreadable, parse_as};
pub use sql::{Column, Dialect, Ident, Named, Sql, SqlError, Trial, render, render_calling};
pub use types::Type;
pub use value::{NANOS_PER_DAY, Value};

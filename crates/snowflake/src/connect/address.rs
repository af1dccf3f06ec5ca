//! `snowflake://CONNECTION/DATABASE[/SCHEMA]`.

use std::fmt;
use std::sync::{Arc, OnceLock};

use bokashi_mask::Ident;
use bokashi_policy::{Code, Problem};
use percent_encoding::percent_decode_str;

use super::Session;

#[derive(Clone)]
pub struct Address {
    /// A name in `connections.toml`; empty for the default one.
    pub connection: String,
    pub database: String,
    pub schema: Option<String>,
    /// It stays open for as long as the place is in use.
    pub(super) session: Arc<OnceLock<Arc<Session>>>,
}

impl PartialEq for Address {
    fn eq(&self, other: &Address) -> bool {
        (&self.connection, &self.database, &self.schema) == (&other.connection, &other.database, &other.schema)
    }
}

impl Address {
    /// Its errors do not quote the URL, in which someone may have put a password.
    pub fn parse(url: &str) -> Result<Address, Problem> {
        let rest = url.split_once("://").map_or(url, |(_, rest)| rest);
        let parts: Vec<_> =
            rest.trim_end_matches('/').split('/').map(|it| percent_decode_str(it).decode_utf8_lossy()).collect();
        let names: Vec<Ident> = parts.iter().skip(1).map(|part| Ident::typed(part)).collect();
        let address = parts.first().and_then(|connection| Address::of(connection, &names));
        address.filter(|_| !rest.contains(['@', ':', '?'])).ok_or_else(|| {
            Code::InvalidPlace
                .error("this is not a Snowflake place")
                .help("write snowflake://CONNECTION/DATABASE or .../DATABASE/SCHEMA, with a name from connections.toml")
        })
    }

    pub(crate) fn of(connection: &str, names: &[Ident]) -> Option<Address> {
        let mut parts = names.iter().map(Ident::in_snowflake);
        let address = Address {
            connection: connection.into(),
            database: parts.next()?,
            schema: parts.next(),
            session: Arc::default(),
        };
        (names.len() <= 2 && names.iter().all(|it| !it.name().is_empty())).then_some(address)
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "snowflake://{}/{}", self.connection, self.database)?;
        self.schema.iter().try_for_each(|schema| write!(f, "/{schema}"))
    }
}

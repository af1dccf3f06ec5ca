//! The registry: the only place outside an engine's crate that names it.

/// The first that takes a place has it. Files take any path, and so come last.
pub const ENGINES: bokashi_connector::Engines = &[
    bokashi_mysql::open,
    bokashi_postgres::open,
    bokashi_snowflake::open,
    bokashi_trino::open,
    bokashi_duckdb::open,
    bokashi_sqlite::open,
    bokashi_files::open,
];

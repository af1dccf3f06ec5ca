//! How a foreign key is named for the table that it refers to.

/// A name without its letter case and its separators.
pub fn plain_name(name: &str) -> String {
    name.to_lowercase().replace(['_', ' ', '-'], "")
}

/// The plain words by which a column may call a table, as `user` stands for `users`.
pub fn table_stems(table: &str) -> impl Iterator<Item = String> + use<> {
    let table = plain_name(table);
    let singulars =
        [table.trim_end_matches('s').into(), table.trim_end_matches("es").into(), table.replace("ies", "y")];
    singulars.into_iter().chain([table]).filter(|it| it.chars().count() >= 2)
}

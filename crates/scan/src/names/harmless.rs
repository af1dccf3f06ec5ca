//! Names that speak for a column's being harmless: keys, codes, catalogues and frameworks' ledgers.

use std::sync::LazyLock;

use regex_automata::meta::{BuildError, Regex};

use super::owners::{self, Owner, mentions_people};
use super::words::{regex, words};
use crate::Subject;

/// Tables that list what a business offers or uses, and their columns that label a row.
const CATALOGUES: &str = r"(\b(product|item|categor(y|ie)|genre|brand|tag|role|permission|countr(y|ie)|cit(y|ie)|language|locale|currenc(y|ie)|film|movie|book|album|track|plan|feature|flag|status|type|kind|unit|colou?r|size|region|setting|config|configuration|option|parameter|prefecture|course|subject|department|sku|variant|product class|product attribute|attribute option( group)?|method|carrier|time ?zone|shou?hin)(e?s)?( (master|mst))?|\bstates|^state|(商品|製品|カテゴリ|分類|都道府県|ブランド|科目|プラン|部署|部門|役職)(マスタ|一覧)?)$";
/// Columns that number a product wherever they stand.
const ARTICLE_NUMBERS: [&str; 5] = ["sku", "upc", "ean", "gtin", "isbn"];
/// Their names are public, and often a person's.
const PUBLISHED: &str = r"\b(film|movie|book|album|track|brand)s?( (name|title))?$";
const LABELS: &str = r"^(name|title|label|code|slug|sku|key|symbol|abbreviation|(display|short|english|native|local) name|名前|名称|名|コード)$";
/// Tables and columns of what is the same in every source, and is often named as people are.
const GEOGRAPHY: &str = r"\b(countr(y|ie)|currenc(y|ie)|language|lang|locale|time ?zone|tz|prefecture)s?( (code|cd|name))?$|(都道府県|国|通貨|言語)(名|コード|マスタ)?$";
const AREAS: &str = r"\b(city|town|county|province|region|district|(home|address|billing|shipping) state)( (code|name))?$|市区町村|地域";
/// A column that takes one of a few words, whatever its table.
const CODES: &str = r"\b(status|state|type|kind|class|role|category|currency|locale|lang|language|country|format|level|mode|method|action|visibility|colou?r|unit|time ?zone|version|plan|tier|stage|priority|provider|channel|source|medium|scope|theme|rating|prefecture|region|membership|permission|algorithm|editor|queue|direction|severity|protocol|encoding|op|operation)( code| cd)?$|\bcolou?r id$|(区分|種別|ステータス|状態|都道府県|カテゴリ|分類|プラン)$";
const KEYS: &str = r"\b(id|pk|no|key|number)$|(番号|id)$";
/// Tables whose own keys let their holder in.
const SECRETS: &str = r"\b(session|token|reset|invit(e|ation)|secret|credential|(api|access) key|(magic|share|shared|login) link|verification|confirmation|activation|ticket grant|nonce)s?$";
const COORDINATES: &str = r"\b(lat|latitude|lng|lon|longitude|geo ?hash|quad ?key|tile)$|緯度|経度";
/// Those whose coordinates anyone can look up.
const PUBLIC_PLACES: &str = r"\b(store|shop|branch|warehouse|office|school|station|cit(y|ie)|countr(y|ie)|region|state|airport|port|venue|hotel|facilit(y|ie)|zip code|postal code)(e?s)?\b|店|駅|施設|倉庫";
const QUANTITIES: &str = r"\b(amount|total|sum|balance|price|cost|revenue|sales|budget|cents|yen|size|bytes|count|duration|length|offset|quota|limit|ms|ns|us|ts|at|time|timestamp|value|cap)\b|額|高|数|量";
const CLINICAL: &str =
    r"\b(patient|prescription|diagnos[ei]|encounter|mrn|sick|medical record)s?\b|患者|処方|カルテ|診療";
/// Their codes are worth money.
const VOUCHERS: [&str; 4] = ["voucher", "coupon", "gift", "promo"];
/// Where frameworks keep what their models are called. Other tables refer to these rows.
const MODELS: [&str; 2] = ["django content type", "auth permission"];
/// Where frameworks record their migrations.
const LEDGERS: &str = r"\bmigrations?( lock| history)?$|^(ar internal metadata|alembic version|flyway schema history|databasechangelog(lock)?|goose db version|sequelize meta|applied (module )?schemas?( deltas)?|schema (compat )?versions?|background updates)$";

struct Patterns {
    catalogues: Regex,
    published: Regex,
    labels: Regex,
    geography: Regex,
    areas: Regex,
    codes: Regex,
    keys: Regex,
    secrets: Regex,
    coordinates: Regex,
    public_places: Regex,
    quantities: Regex,
    ledgers: Regex,
    clinical: Regex,
}

static PATTERNS: LazyLock<Result<Patterns, Box<BuildError>>> = LazyLock::new(|| {
    Ok(Patterns {
        catalogues: regex(CATALOGUES)?,
        published: regex(PUBLISHED)?,
        labels: regex(LABELS)?,
        geography: regex(GEOGRAPHY)?,
        areas: regex(AREAS)?,
        codes: regex(CODES)?,
        keys: regex(KEYS)?,
        secrets: regex(SECRETS)?,
        coordinates: regex(COORDINATES)?,
        public_places: regex(PUBLIC_PLACES)?,
        quantities: regex(QUANTITIES)?,
        ledgers: regex(LEDGERS)?,
        clinical: regex(CLINICAL)?,
    })
});

fn last_word(words: &str) -> &str {
    words.rsplit(' ').next().unwrap_or_default()
}

/// Whether a table of this name is a framework's own, whose names an application needs as they are.
pub fn is_frameworks_table(table: &str) -> bool {
    records_migrations(table) || MODELS.contains(&&*words(table))
}

pub fn records_migrations(table: &str) -> bool {
    PATTERNS.as_ref().is_ok_and(|it| it.ledgers.is_match(&words(table)))
}

pub fn is_key(column: &str) -> bool {
    PATTERNS.as_ref().is_ok_and(|it| it.keys.is_match(&words(column)))
}

/// Whether it is named as what only tells rows apart. The key of a session or a token is a secret too.
pub(crate) fn is_plain_key(Subject { table, column, .. }: &Subject) -> bool {
    let column = words(column);
    let (whose, head) = column.rsplit_once(' ').unwrap_or(("", &column));
    let whose = if whose.is_empty() { words(table) } else { whose.into() };
    let is_named_so = ["id", "ids", "pk", "fk", "uuid", "guid", "by"].contains(&head) || column.ends_with("id");
    is_named_so && PATTERNS.as_ref().is_ok_and(|it| !it.secrets.is_match(&whose))
}

/// Whether an application's users add its rows, and so have typed their labels. Anyone makes up tags.
pub(crate) fn is_users_own(table: &str, columns: &[&str]) -> bool {
    let table = words(table);
    let is_of = |heads: [&str; 2]| heads.contains(&last_word(&table));
    let owns = |whose: &str| {
        ["user", "owner", "member", "customer"].contains(&whose)
            || (is_of(["category", "categories"]) && ["project", "board", "workspace", "team"].contains(&whose))
    };
    is_of(["tag", "tags"]) || columns.iter().copied().map(words).any(|it| it.strip_suffix(" id").is_some_and(owns))
}

/// Whether its rows may each be about someone, since a column names a person or refers to more than a known thing.
pub(crate) fn may_be_about_people(table: &str, columns: &[&str]) -> bool {
    let table = words(table);
    columns.iter().copied().map(words).any(|column| {
        let whose = [" id", " uuid", " no", " number", " by"].iter().find_map(|it| column.strip_suffix(it));
        let is_foreign = whose.is_some_and(|it| !table.starts_with(it) && owners::head(it) != Some(Owner::Thing));
        let is_audit = ["creator", "created by", "updated by", "modified by"].iter().any(|it| column.ends_with(it));
        !is_audit && (is_foreign || owners::head(&column) == Some(Owner::Person))
    })
}

/// Whether its rows are patients' records, where even a product's name tells of someone's health.
pub(crate) fn is_clinical(table: &str, columns: &[&str]) -> bool {
    let mut names = columns.iter().copied().chain([table]).map(words);
    PATTERNS.as_ref().is_ok_and(|patterns| names.any(|it| patterns.clinical.is_match(&it)))
}

/// Whether it is named as the key of something that is no person, thing or record, as `keycloak_id` is.
pub fn is_outside_key(column: &str) -> bool {
    words(column).strip_suffix(" id").is_some_and(|whose| owners::head(whose).is_none())
}

/// Whether it is its own row's name, as `title` is and `product_title` is not.
pub(crate) fn is_label(column: &str) -> bool {
    let column = words(column);
    column == "tag" || PATTERNS.as_ref().is_ok_and(|it| it.labels.is_match(&column))
}

/// Whether it could name the rows of a look-up table, which are no people and belong to none.
pub(crate) fn may_label_a_list(Subject { table, column, is_among_people, .. }: &Subject) -> bool {
    let (table, column) = (words(table), words(column));
    let is_worth_money = column == "code" && VOUCHERS.iter().any(|it| table.contains(it));
    ["name", "code", "slug", "label", "url"].contains(&last_word(&column))
        && (!is_among_people || owners::head(&table) == Some(Owner::Thing))
        && !(owners::may_be_people(&table) || is_worth_money)
        && PATTERNS.as_ref().is_ok_and(|it| !it.secrets.is_match(&table))
}

pub(crate) fn is_article_number(column: &str) -> bool {
    ARTICLE_NUMBERS.contains(&last_word(&words(column)))
}

/// Whether it is named as a postal code is, outside a list of places that anyone can look up.
pub(crate) fn is_private_postal_code(Subject { table, column, .. }: &Subject) -> bool {
    crate::kind_named(column) == Some(crate::Kind::PostalCode)
        && PATTERNS.as_ref().is_ok_and(|it| !it.public_places.is_match(&words(table)))
}

/// Whether it is named as a row's place in a tree.
pub(crate) fn is_tree_path(column: &str) -> bool {
    ["path", "mpath", "ancestry"].contains(&last_word(&words(column)))
}

pub(crate) fn lists_places(Subject { table, .. }: &Subject) -> bool {
    is_geographic(table) || ["city", "cities", "states", "regions"].contains(&last_word(&words(table)))
}

/// For a catalogue's label, whether it is that of a published work or a brand.
pub(crate) fn is_published(Subject { table, column, .. }: &Subject) -> bool {
    PATTERNS.as_ref().is_ok_and(|it| [table, column].iter().any(|name| it.published.is_match(&words(name))))
}

/// By its own name, or by its table's if it is only called `name`, or `k` for a key.
pub(crate) fn is_of_things(Subject { table, column, .. }: &Subject) -> bool {
    let (table, column) = (words(table), words(column));
    match &*column {
        "name" | "k" => owners::head(&table) == Some(Owner::Thing),
        _ => owners::head(&column).is_some_and(|it| it != Owner::Person),
    }
}

pub(crate) fn is_geographic(column: &str) -> bool {
    let column = words(column);
    PATTERNS.as_ref().is_ok_and(|it| it.geography.is_match(&column) || it.areas.is_match(&column))
}

pub(crate) fn is_coordinate(Subject { table, column, .. }: &Subject) -> bool {
    let name = format!("{} {}", words(table), words(column));
    PATTERNS.as_ref().is_ok_and(|it| it.coordinates.is_match(&name) && !it.public_places.is_match(&name))
}

pub(crate) fn is_quantity(column: &str) -> bool {
    PATTERNS.as_ref().is_ok_and(|it| it.quantities.is_match(&words(column)))
}

pub(crate) fn is_code(column: &str) -> bool {
    PATTERNS.as_ref().is_ok_and(|it| it.codes.is_match(&words(column)))
}

/// Whether it is the label of a product, a genre or the like, by its own name or by its table's.
pub fn is_catalogue(subject: &Subject) -> bool {
    PATTERNS.as_ref().is_ok_and(|patterns| {
        let (table, column) = (words(subject.table), words(subject.column));
        let thing = ["name", "title", "名"].iter().find_map(|label| column.strip_suffix(label)).unwrap_or_default();
        let is_own_label = patterns.labels.is_match(&column) || (!column.contains(' ') && table.starts_with(&column));
        let is_listing = patterns.catalogues.is_match(&table) && !mentions_people(&table);
        // `address_country` lists countries, with their standard codes.
        let is_standard = patterns.geography.is_match(&table)
            && (is_own_label || column.starts_with("iso") || column == "printable name");
        patterns.catalogues.is_match(thing.trim())
            || (column == "option" && table == "settings")
            || ((is_standard || (is_listing && is_own_label)) && !subject.is_among_people)
    })
}

//! `bokashi sql`.

use bokashi_mask::{Column, Dialect, Ident, SqlError, Type, render};
use bokashi_policy::{Code, Problem};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use serde_json::json;

use super::Context;
use super::output::Outcome;
use bokashi_jobs::Stopped;
use bokashi_jobs::project::Project;

#[derive(clap::Args)]
pub struct Arguments {
    /// A tag of the policy
    tag: String,
    /// The tier whose mask to print [default: the last tier]
    #[arg(long)]
    tier: Option<String>,
    /// The engine that will run it
    #[arg(long, ignore_case = true, value_parser = dialects())]
    dialect: Dialect,
    /// The column to mask; backticks keep a lower-case name's case
    #[arg(long, default_value = "val", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    column: String,
    /// The column's SQL type, such as varchar(20) or date [default: the tag's `type`, else text]
    #[arg(long = "type", value_name = "TYPE", value_parser = sql_type)]
    ty: Option<Type>,
    /// The SQL type of the mask's `by` column
    #[arg(long, value_name = "TYPE", default_value = "text", value_parser = sql_type)]
    by_type: Type,
}

pub fn dialects() -> impl TypedValueParser<Value = Dialect> {
    PossibleValuesParser::new(Dialect::ALL.map(Dialect::name))
        .try_map(|name| Dialect::named(&name).ok_or("unknown dialect"))
}

pub fn sql_type(name: &str) -> Result<Type, String> {
    Type::parse(name).ok_or_else(|| format!("the choices are {}, each also with []", Type::NAMES.join(", ")))
}

pub fn run(arguments: Arguments, context: &mut Context) -> Result<Outcome, Stopped> {
    let project = context.project()?;
    context.problems.require(expression(arguments, &project))
}

fn expression(arguments: Arguments, Project { policy, .. }: &Project) -> Result<Outcome, Problem> {
    let tag = policy.tag_named(&arguments.tag)?;
    let tier = arguments.tier.as_deref().map_or(Ok(policy.last_tier()), |name| policy.tier(name))?;
    let mask = tag.mask(tier);
    let is_typed = arguments.ty.is_some();
    let ty = arguments.ty.or_else(|| tag.cell_type.clone()).unwrap_or(Type::TEXT);
    let column = Column { name: Ident::typed(&arguments.column), ty, by_type: arguments.by_type };
    let key_table = if mask.value.is_keyed() { policy.key_table_in(arguments.dialect)? } else { Vec::new() };
    let sql = render(&mask.value, &column, &key_table, arguments.dialect).map_err(|cause| {
        let help = match &cause {
            SqlError::MaskMismatch(mismatch) if is_typed || !mask.value.has_sql() => mismatch.help.clone(),
            SqlError::MaskMismatch(mismatch) => format!("give the column's type with `--type`, or {}", mismatch.help),
            SqlError::Unsupported { .. } => "choose another mask for this engine, or write a `sql` mask".into(),
            SqlError::NoUserSql(_) => "add one of them".into(),
        };
        Code::MaskMismatch.error(cause.to_string()).at(&mask.span).help(help)
    })?;
    let result = json!({
        "tag": tag.name,
        "tier": policy.tier_name(tier),
        "dialect": arguments.dialect.name(),
        "mask": mask.value.to_string(),
        "sql": sql.to_string(),
    });
    Ok(Outcome::new(sql.to_string(), &result))
}

//! Which columns a load's files fill, and what each accepts.

use bokashi_access::LoadMasks;
use bokashi_connector::load::{Field, LoadSchema, Loader};
use bokashi_load::Sheet;
use bokashi_mask::{Mask, Type};
use bokashi_policy::{
    Catalog, Class, Code, Load, MaskedValuePatterns, Mention, Name, Policy, Problem, Reason, Table, classify,
    column_named, listed, texts,
};

use crate::Problems;
use crate::dbt::{Classifier, ClassifyScope};

fn catalog(form: &LoadSchema, columns: Vec<Name>) -> Catalog {
    let table = Table { name: form.table.clone(), columns, computed: Vec::new(), is_read: true };
    Catalog { tables: vec![table], ..Catalog::default() }
}

fn lacking(code: Code, columns: Vec<String>) -> Problem {
    code.error(format!("the header lacks {}", listed(&columns))).because(Reason::MissingHeaders { columns })
}

/// The load's key, as the table spells it.
pub fn key(all: &[Field], rules: &Load) -> Result<Vec<Name>, Problem> {
    let column = |written: Name| match column_named(&written, all.iter().map(|field| &field.name)) {
        Some(at) => Ok(all[at].name.clone()),
        None => Err(lacking(Code::UnmatchedName, texts([rules.header_for(&written)])).help("add the column")),
    };
    rules.key.iter().map(Name::new).map(column).collect()
}

/// Those that the files have, of the table's.
pub fn given(
    all: &[Field],
    sheets: &[Sheet],
    (key, rules): (&[Name], &Load),
    problems: &mut Problems,
) -> Result<Vec<Field>, Problem> {
    let positions = sheets.iter().map(|sheet| sheet.positions(all, rules)).collect::<Result<Vec<_>, _>>()?;
    let is_given = |at: usize| positions.iter().any(|positions| positions[at].is_some());
    let stored = || all.iter().enumerate().filter(|(_, field)| !field.is_generated);
    let headers = |is_meant: &dyn Fn(usize, &Field) -> bool| {
        let meant = all.iter().enumerate().filter(|&(at, field)| is_meant(at, field));
        Some(texts(meant.map(|(_, field)| rules.header_for(&field.name)))).filter(|it| !it.is_empty())
    };
    for (sheet, positions) in sheets.iter().zip(&positions) {
        let is_needed = |at, it: &Field| key.contains(&it.name) || (it.is_required && !it.has_default) || is_given(at);
        if let Some(columns) = headers(&|at, it| !it.is_generated && positions[at].is_none() && is_needed(at, it)) {
            let help = "add the column; files with different columns must be loaded one by one";
            return Err(sheet.blamed(lacking(Code::HeaderMismatch, columns)).help(help));
        }
    }
    problems.extend(headers(&|at, it| !it.is_generated && !is_given(at) && !it.has_default).map(|columns| {
        let cause = format!("no file has {}, which new rows will lack", listed(&columns));
        Code::HeaderMismatch.warning(cause).because(Reason::AbsentColumns { columns })
    }));
    problems.extend(headers(&|at, it| it.is_generated && is_given(at)).map(|columns| {
        let cause = format!("the table computes {} itself", listed(&columns));
        Code::HeaderMismatch.warning(cause).because(Reason::ComputedColumns { columns })
    }));
    Ok(stored().filter(|&(at, _)| is_given(at)).map(|(_, field)| field.clone()).collect())
}

/// How plainly the policy, or the load itself, names a column of a new table.
pub fn mention(policy: &Policy, (form, rules): (&LoadSchema, &Load), column: &Name) -> Mention {
    let key = Vec::from_iter(rules.key.iter().map(Name::new));
    let is_mapped = rules.columns.iter().any(|(_, mapped)| mapped.as_ref() == Some(column));
    match is_mapped || column_named(column, key.iter()).is_some() {
        true => Mention::Exact,
        false => policy.mention(&form.table, column),
    }
}

/// The columns of a new table. Each must be classified, and have a type that its masks fit.
pub fn created<'h>(
    classifier: &Classifier,
    (form, rules): (&LoadSchema, &Load),
    headers: impl Iterator<Item = &'h Name>,
    infer: impl FnOnce(&[Name]) -> Result<Vec<Type>, Problem>,
    loader: &dyn Loader,
) -> Result<Vec<Field>, Problem> {
    let spelt = |header: &Name| {
        let key = Vec::from_iter(rules.key.iter().map(Name::new));
        Name::new(loader.new_name(column_named(header, key.iter()).map_or(header, |at| &key[at]).as_str()))
    };
    let names = Vec::from_iter(headers.map(spelt));
    let (mut found, database) = (Problems::default(), form.table.database.as_ref().map(Name::as_str));
    let classified = classifier.classify(catalog(form, names.clone()), database, ClassifyScope::Stored, &mut found);
    found.into_vec().into_iter().find(|it| it.is_error() && it.asks_for_rules()).map_or(Ok(()), Err)?;
    let types = infer(&names)?.into_iter().zip(&classified.classification.classes[0]);
    let types = types.map(|(inferred, class)| (fitting_type(classifier.policy, *class, inferred), class));
    let field = |(name, (ty, class)): (Name, (Type, &Class))| Field {
        name,
        is_required: false,
        has_default: false,
        is_generated: false,
        labels: None,
        signs: MaskedValuePatterns::of(classifier.policy, *class),
        places: matches!(ty, Type::Time | Type::Timestamp | Type::TimestampTz).then_some(6),
        ty,
    };
    Ok(names.into_iter().zip(types).map(field).collect())
}

fn fitting_type(policy: &Policy, class: Class, inferred: Type) -> Type {
    let declared = if let Class::Tagged(tag) = class { policy.tag(tag).cell_type.clone() } else { None };
    let fits = |ty: &Type| {
        let mut masks = policy.masked_tiers().map(|tier| policy.mask_for(class, tier));
        masks.all(|mask| matches!(mask, Mask::Sql { .. }) || mask.check(ty, &Type::TEXT).is_ok())
    };
    let candidates = [inferred, Type::TEXT, Type::Date, Type::BIGINT, Type::Decimal(None)];
    declared.or(candidates.into_iter().find(fits)).unwrap_or(Type::TEXT)
}

/// The policy's rules know some signs of masked values. `apply` also knew the tags from dbt and from foreign keys.
pub fn add_signs(fields: &mut [Field], policy: &Policy, form: &LoadSchema, rules: &Load) {
    let names = Vec::from_iter(fields.iter().map(|field| field.name.clone()));
    let classes = classify(policy, &catalog(form, names)).classes.concat();
    for (field, class) in fields.iter_mut().zip(classes) {
        field.signs.absorb(&MaskedValuePatterns::of(policy, class));
        form.signs.get(field.name.as_str()).into_iter().for_each(|recorded| field.signs.absorb(recorded));
        if rules.lets_look_masked(&field.name) {
            field.signs = MaskedValuePatterns::default();
        }
    }
}

/// Rows must not reach readers who do not get their masks yet, nor pass a check that does not know those masks.
pub fn unapplied(fields: &[Field], policy: &Policy, form: &LoadSchema, rules: &Load) -> Option<Problem> {
    let all = Vec::from_iter(form.fields.as_ref()?.iter().map(|field| field.name.clone()));
    let wanted = LoadMasks::by_rules(policy, rules, &form.table, &all);
    let is_unapplied = |name: &&Name| {
        let applied = form.applied.as_ref().and_then(|applied| applied.get(name.as_str()));
        wanted
            .get(name.as_str())
            .is_some_and(|masks| applied.is_none_or(|known| masks.iter().any(|it| !known.contains(it))))
    };
    let unapplied = || fields.iter().map(|field| &field.name).filter(is_unapplied);
    let names = Some(listed(unapplied())).filter(|it| !it.is_empty())?;
    let pending = Reason::MasksPending { columns: texts(unapplied().map(|name| rules.header_for(name))) };
    match form.applied {
        Some(_) => Some(
            Code::LoadOutdated.error(format!("the database does not have the masks of {names} as the policy does")),
        ),
        None => (!policy.roles.is_empty()).then(|| {
            Code::LoadOutdated.warning(format!("the tags of {names} may not be in force yet")).because(pending)
        }),
    }
    .map(|problem| problem.help("run `bokashi apply`"))
}

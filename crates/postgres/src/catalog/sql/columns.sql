-- Follows each column's type through domains and arrays, down to the type of one element.
with recursive steps as (
    select
        a.attrelid, a.attnum, a.attname, a.attgenerated, a.attcollation, a.attnotnull as is_required,
        format_type(a.atttypid, a.atttypmod) as declared_type,
        a.atttypid as type, a.atttypmod as modifier, false as is_array, false as has_own_element
    from pg_attribute a
    join pg_class c on c.oid = a.attrelid
    join pg_namespace n on n.oid = c.relnamespace
    where a.attnum > 0 and not a.attisdropped and c.relkind in ('r', 'p', 'v', 'm', 'f') and USER_SCHEMA
    union all
    select
        s.attrelid, s.attnum, s.attname, s.attgenerated, s.attcollation,
        s.is_required or (t.typnotnull and not s.is_array), s.declared_type,
        case when t.typtype = 'd' then t.typbasetype else t.typelem end,
        case when t.typtype = 'd' then t.typtypmod else s.modifier end,
        s.is_array or t.typtype <> 'd',
        s.has_own_element or (t.typtype <> 'd' and t.typnamespace <> 'pg_catalog'::regnamespace)
    from steps s
    join pg_type t on t.oid = s.type
    where t.typtype = 'd' or t.typinput = 'array_in'::regproc
)
select
    s.attrelid::bigint as relation,
    s.attnum as number,
    s.attname as name,
    s.attgenerated <> '' as is_generated,
    case when s.attgenerated = '' then '{}' else array(
        select i.attname from pg_attrdef d join pg_attribute i on i.attrelid = d.adrelid
        where (d.adrelid, d.adnum) = (s.attrelid, s.attnum) and d.adbin::text like '%:varattno ' || i.attnum || ' %'
    ) end as inputs,
    s.is_required,
    case when kind.is_citext then 'citext' else format_type(t.oid, s.modifier) end as base_type,
    format_type(t.oid, s.modifier) as element_sql,
    kind.is_built_in,
    s.is_array,
    -- Arrays of the user's types, and the reg* types, carry OIDs in their binary form.
    not s.has_own_element and t.typsend <> 0
        and (kind.is_citext or t.typtype = 'e' or (kind.is_built_in and t.typtype <> 'c' and t.typname !~ '^reg')) as is_portable,
    (select array_agg(enumlabel order by enumsortorder) from pg_enum where enumtypid = t.oid) as labels,
    s.declared_type,
    (select format('%s.%I', collnamespace::regnamespace, collname) from pg_collation where oid = s.attcollation) as collation,
    exists (select from pg_collation where oid = s.attcollation and not collisdeterministic) as is_nondeterministic
from steps s
join pg_type t on t.oid = s.type
cross join lateral (
    select t.typnamespace = 'pg_catalog'::regnamespace as is_built_in, t.typname = 'citext' and t.typtype = 'b' as is_citext
) as kind
where t.typtype <> 'd' and t.typinput <> 'array_in'::regproc
order by s.attrelid, s.attnum

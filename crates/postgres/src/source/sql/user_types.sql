-- The enums and domains, each with the tables' columns that hold it, however deep in arrays, records and ranges.
with recursive parts(whole, part) as (
    select oid, typbasetype from pg_type where typtype = 'd'
    union all select oid, typelem from pg_type where typelem >= 16384
    union all select t.oid, atttypid from pg_type t join pg_attribute on attrelid = typrelid where atttypid >= 16384
    union all select rngtypid, rngsubtype from pg_range
), uses(relation, number, type) as (
    select attrelid, attnum, atttypid from pg_attribute join pg_class c on c.oid = attrelid
    where atttypid >= 16384 and relkind in ('r', 'p', 'f')
    union
    select relation, number, part from uses join parts on whole = type
)
select
    n.nspname as schema,
    t.typname as name,
    case when t.typtype = 'e' then array(select enumlabel from pg_enum where enumtypid = t.oid order by enumsortorder) end as labels,
    coalesce(users, '[]') as users
from pg_type t
join pg_namespace n on n.oid = t.typnamespace
left join (
    select type, json_agg(json_build_array(relation::bigint, number) order by relation, number) as users from uses group by type
) as used on used.type = t.oid
where t.typtype in ('e', 'd') and USER_SCHEMA
order by t.oid

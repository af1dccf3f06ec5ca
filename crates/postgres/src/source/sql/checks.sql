with recursive domains as (
    select attrelid, attnum, atttypid as type from pg_attribute
    where attnum > 0 and not attisdropped and atttypid in (select oid from pg_type where typtype = 'd')
    union all
    select attrelid, attnum, typbasetype from domains join pg_type t on t.oid = type where typtype = 'd'
)
select
    coalesce(d.attrelid, c.conrelid)::bigint as relation,
    c.conname as name,
    pg_get_expr(c.conbin, c.conrelid) as condition,
    case when c.contypid = 0 then coalesce(c.conkey, '{}') else array[d.attnum] end as columns,
    c.contypid <> 0 as is_domain
from pg_constraint c
left join domains d on d.type = c.contypid
-- A function that reads a table would compare masked values with raw ones here.
where c.contype = 'c' and c.convalidated and not exists (
    select from pg_depend join pg_proc p on (refclassid, refobjid) = (p.tableoid, p.oid)
    where (classid, objid) = (c.tableoid, c.oid) and (p.prosrc = '' or p.prosrc ~* '\m(from|execute)\M')
)
order by 1, 2

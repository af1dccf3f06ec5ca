-- Each masked view, with each plain view that reads it, however indirectly.
with recursive built(masked, view) as (
    select c.oid, c.oid from pg_class c
    where c.relkind = 'v' and c.relnamespace = any(array(select n.oid from pg_namespace n where IS_MASKED_SCHEMA))
    union
    select masked, r.ev_class
    from built
    join pg_depend d on d.refclassid = 'pg_class'::regclass and d.refobjid = built.view and d.classid = 'pg_rewrite'::regclass
    join pg_rewrite r on r.oid = d.objid and r.ev_class <> built.view and r.ev_type = '1'
    join pg_class c on c.oid = r.ev_class and c.relkind = 'v'
)
select masked::bigint, view::bigint from built where masked <> view

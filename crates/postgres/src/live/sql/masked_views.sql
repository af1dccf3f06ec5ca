select
    c.oid::bigint as oid,
    description as comment,
    VIEW_DIGEST as digest,
    sources.oids as reads,
    sources.are_readable and coalesce(has_table_privilege(c.relowner, KEY_OID, 'select'), true) as has_able_owner,
    exists (
        select from pg_depend d
        where (d.refclassid, d.refobjid) in (('pg_class'::regclass, c.oid), ('pg_type'::regclass, c.reltype))
            and d.deptype = 'n' and (d.classid, d.objid) <> ('pg_rewrite'::regclass, r.oid)
    ) as is_built_on
from pg_class c
join pg_rewrite r on r.ev_class = c.oid and r.ev_type = '1'
left join pg_description on (objoid, classoid, objsubid) = (c.oid, 'pg_class'::regclass, 0)
cross join lateral (
    select coalesce(array_agg(oid::bigint), '{}') as oids,
        coalesce(bool_and(has_table_privilege(c.relowner, oid, 'select')), false) as are_readable
    from (
        select distinct refobjid as oid from pg_depend
        where classid = 'pg_rewrite'::regclass and objid = r.oid and refclassid = 'pg_class'::regclass and refobjid <> c.oid
    ) as source
) as sources
where c.relkind = 'v' and c.relnamespace = any(array(select n.oid from pg_namespace n where IS_MASKED_SCHEMA))

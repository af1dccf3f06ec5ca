-- Everything that can be dropped by itself and belongs to no extension.
select d.schema, d.objid::bigint as oid, o.type as kind, o.identity, (
    select relname from pg_class c
    where (c.tableoid, c.oid) = (d.classid, d.objid)
        and starts_with(obj_description(c.reltype, 'pg_type'), BUILT_BY_DBT)
) as model
from (
    select n.nspname::text, classid, objid
    from pg_depend join pg_namespace n on refclassid = 'pg_namespace'::regclass and refobjid = n.oid
    where deptype = 'n' and classid <> 'pg_extension'::regclass and USER_SCHEMA
    union all select null, tableoid, oid from pg_event_trigger
    union all select null, tableoid, oid from pg_publication
    union all select null, tableoid, oid from pg_cast where oid >= 16384
    union all select null, tableoid, oid from pg_foreign_server
    union all select null, tableoid, oid from pg_foreign_data_wrapper
) as d(schema, classid, objid)
cross join lateral pg_identify_object(d.classid, d.objid, 0) as o
-- A partition key's columns depend internally on their own table, so columns do not count.
where not exists (
    select from pg_depend e where (e.classid, e.objid, e.objsubid) = (d.classid, d.objid, 0) and e.deptype in ('e', 'i')
)
order by d.schema nulls first, d.objid

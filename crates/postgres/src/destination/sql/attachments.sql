-- The objects in the given schemas and the given ones outside any, with the parts of them that a cascading drop can remove.
select pg_describe_object(classid, objid, objsubid)
from (
    select classid, objid, 0 from pg_depend
    where refclassid = 'pg_namespace'::regclass and refobjid in (select oid from pg_namespace where nspname = any (SCHEMAS))
    union
    select classid, objid, 0 from pg_depend join pg_class c on refclassid = 'pg_class'::regclass and refobjid = c.oid
    where deptype = 'a' and c.relnamespace in (select oid from pg_namespace where nspname = any (SCHEMAS))
    union
    select classid, objid, 0 from pg_depend
    where objid = any (OIDS) and classid in ('pg_event_trigger'::regclass, 'pg_cast'::regclass, 'pg_foreign_server'::regclass)
    union
    select c.tableoid, c.oid, attnum from pg_attribute join pg_class c on c.oid = attrelid
    where attnum > 0 and not attisdropped and c.relkind in ('r', 'p', 'f', 'c')
        and c.relnamespace in (select oid from pg_namespace where nspname = any (SCHEMAS))
) as found(classid, objid, objsubid)
union all
select format('the subscription %I to %s', subname, srrelid::regclass)
from pg_subscription_rel join pg_subscription s on s.oid = srsubid

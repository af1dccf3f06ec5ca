-- The plain views whose owner may read none of the relations that they name.
array(
    select c.oid::bigint
    from pg_class c
    join pg_rewrite r on r.ev_class = c.oid and r.ev_type = '1'
    join pg_depend d on (d.classid, d.objid, d.refclassid) = ('pg_rewrite'::regclass, r.oid, 'pg_class'::regclass)
    where c.relkind = 'v' and c.oid = any(VIEW_OIDS) and d.refobjid <> c.oid
    group by c.oid
    having not bool_or(has_any_column_privilege(c.relowner, d.refobjid, 'select'))
)

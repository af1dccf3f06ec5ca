-- The functions that may read a table without the catalog recording it.
array(
    select p.oid::bigint
    from pg_proc p
    join pg_namespace n on n.oid = p.pronamespace
    join pg_language l on l.oid = p.prolang
    where (USER_SCHEMA and p.provolatile <> 'i' and l.lanname not in ('c', 'internal'))
        or p.proname ~ '^((query|cursor|table|schema|database)_to_xml|ts_stat|dblink|crosstab|connectby|pg_read_)'
)

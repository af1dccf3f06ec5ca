-- The functions that may read a table without the catalog recording it. IMMUTABLE is only a promise, so the body decides.
(
    with own as (
        select p.oid, p.proname, l.lanname,
            regexp_split_to_array(lower(case when p.prosrc = '' then pg_get_functiondef(p.oid) else p.prosrc end), '[^[:alnum:]_$]+') as words
        from pg_proc p
        join pg_namespace n on n.oid = p.pronamespace
        join pg_language l on l.oid = p.prolang
        where USER_SCHEMA and l.lanname not in ('c', 'internal')
    ), readers as (
        select oid, proname from pg_proc
        where proname ~ '^((query|cursor|table|schema|database)_to_xml|ts_stat|dblink|crosstab|connectby|pg_read_)'
    ), callees as (
        select oid, (regexp_split_to_array(lower(proname), '[^[:alnum:]_$]+'))[1] as word
        from (select oid, proname from own union all select oid, proname from readers) as named
    )
    select array(
        select oid::bigint from readers
        union
        select oid::bigint from own
        where lanname not in ('sql', 'plpgsql') or words && '{from,table,execute,returning,fetch}'
        union
        select own.oid::bigint from own cross join unnest(words) as word join callees using (word) where callees.oid <> own.oid
    )
)

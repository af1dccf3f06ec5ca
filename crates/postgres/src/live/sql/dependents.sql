(
    with recursive built(oid, is_own) as (
        select c.oid, true from pg_class c
        where c.relnamespace = any(array(select n.oid from pg_namespace n where IS_MASKED_SCHEMA or nspname = OWN_SCHEMA))
        union
        select r.ev_class, false
        from built
        join pg_depend d on d.refclassid = 'pg_class'::regclass and d.refobjid = built.oid and d.classid = 'pg_rewrite'::regclass
        join pg_rewrite r on r.oid = d.objid and r.ev_class <> built.oid and r.ev_type = '1'
    )
    select coalesce(json_agg(json_build_array(n.nspname, c.relname)), '[]')
    from built join pg_class c using (oid) join pg_namespace n on n.oid = c.relnamespace
    where not is_own
)

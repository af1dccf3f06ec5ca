select
    n.nspname as schema,
    c.relname as name,
    has_schema_privilege(n.oid, 'usage') and has_sequence_privilege(s.seqrelid, 'select') as is_readable,
    c.relpersistence = 'u' and pg_is_in_recovery() as is_only_on_primary,
    s.seqincrement as step,
    s.seqmin as min,
    s.seqmax as max,
    coalesce((
        select json_agg(json_build_array(relation::bigint, number))
        from (
            select refobjid, refobjsubid from pg_depend
            where classid = 'pg_class'::regclass and objid = c.oid and refobjsubid > 0 and deptype in ('a', 'i')
            union
            select adrelid, adnum from pg_depend
            join pg_attrdef on classid = 'pg_attrdef'::regclass and objid = pg_attrdef.oid
            where refclassid = 'pg_class'::regclass and refobjid = c.oid
        ) as users(relation, number)
    ), '[]') as users
from pg_sequence s
join pg_class c on c.oid = s.seqrelid
join pg_namespace n on n.oid = c.relnamespace
where USER_SCHEMA and (
    c.oid in (select unnest(extconfig) from pg_extension)
    or not exists (select from pg_depend where classid = 'pg_class'::regclass and objid = c.oid and deptype = 'e')
)
order by n.nspname, c.relname

with recursive foreign_readers(oid) as (
    select oid from pg_class where relkind = 'f'
    union
    -- What a function reads is not recorded, so where there is a way out, any may take it.
    select r.ev_class
    from pg_rewrite r
    join pg_depend d on d.classid = 'pg_rewrite'::regclass and d.objid = r.oid and d.refclassid = 'pg_proc'::regclass
    where exists (select from pg_foreign_table) or exists (select from pg_extension where extname = 'dblink')
    union
    select edges.reader
    from foreign_readers
    join (
        select r.ev_class, d.refobjid
        from pg_rewrite r
        join pg_depend d on d.classid = 'pg_rewrite'::regclass and d.objid = r.oid and d.refclassid = 'pg_class'::regclass
        union all
        select inhparent, inhrelid from pg_inherits
    ) as edges(reader, source) on edges.source = foreign_readers.oid
),
-- An extension's tables are created with it. Only those that it marks as configuration hold the user's rows.
configuration as (select unnest(extconfig) as oid, unnest(extcondition) as filter from pg_extension)
select
    c.oid::bigint as oid,
    n.nspname as schema,
    c.relname as name,
    c.relkind as kind,
    c.relispartition as is_partition,
    c.relkind = 'm' and c.relispopulated as is_filled_view,
    array(select inhparent::bigint from pg_inherits where inhrelid = c.oid order by inhseqno) as parent_oids,
    array(select unnest(partattrs) from pg_partitioned_table where partrelid = c.oid) as partition_key,
    coalesce(pg_table_size(case when WITH_SIZES and c.relkind = 'r' then c.oid end), 0) as bytes,
    c.reltuples as estimated_rows,
    nullif(c.relfilenode::bigint, 0) as file,
    has_schema_privilege(n.oid, 'usage') and has_table_privilege(c.oid, 'select') as is_readable,
    pg_get_userbyid(c.relowner) as owner,
    c.relrowsecurity as has_row_security,
    exists (
        select from pg_options_to_table(c.reloptions)
        where case when option_name = 'security_invoker' then option_value::boolean end
    ) as is_invoker,
    row_security_active(c.oid) as hides_rows,
    c.relpersistence = 'u' and pg_is_in_recovery() as is_only_on_primary,
    c.oid in (select oid from foreign_readers) as reads_foreign_rows,
    configuration.filter as extension_filter
from pg_class c
join pg_namespace n on n.oid = c.relnamespace
left join configuration on configuration.oid = c.oid
where c.relkind in ('r', 'p', 'v', 'm', 'f') and USER_SCHEMA and (
    configuration.oid is not null
    or not exists (select from pg_depend where classid = 'pg_class'::regclass and objid = c.oid and deptype = 'e')
)
order by n.nspname, c.relname

-- Thousands of objects share a few lists of rights, so each list is spelt out once.
with objects(kind, schema, name, columns, owner, acl) as (
    select 'database', null::name, datname, null::name[], datdba, coalesce(datacl, acldefault('d', datdba))
    from pg_database where datname = current_database()
    union all
    select 'schema', null, nspname, null, nspowner, nspacl from pg_namespace n where USER_SCHEMA
    union all
    select case when relkind = 'S' then 'sequence' else 'relation' end, nspname, relname, null, relowner, relacl
    from pg_class c join pg_namespace n on n.oid = c.relnamespace
    where relkind in ('r', 'p', 'v', 'm', 'f', 'S') and USER_SCHEMA
    union all
    select 'relation', nspname, relname, columns, relowner, attacl
    from (
        select attrelid, attacl, array_agg(attname) as columns
        from pg_attribute where attacl is not null and not attisdropped group by attrelid, attacl
    ) as a
    join pg_class c on c.oid = a.attrelid join pg_namespace n on n.oid = c.relnamespace
    where relkind <> 'S' and USER_SCHEMA
    union all
    select 'load', nspname, proname, null, proowner, coalesce(proacl, acldefault('f', proowner))
    from pg_proc p join pg_namespace n on n.oid = p.pronamespace
    where nspname = 'bokashi_loads' and oidvectortypes(proargtypes) = 'jsonb'
    union all
    select 'future', nspname, pg_get_userbyid(defaclrole), null, defaclrole, defaclacl
    from pg_default_acl left join pg_namespace n on n.oid = defaclnamespace where defaclobjtype = 'r'
)
select
    pg_get_userbyid(owner) as owner,
    json_agg(json_build_array(kind, schema, name, columns)) as objects,
    array(
        select json_build_array(
            case when grantee = 0 then 'public' else pg_get_userbyid(grantee) end,
            privilege_type,
            is_grantable,
            case when grantor <> owner then pg_get_userbyid(grantor) end
        )
        from aclexplode(case when cardinality(acl) > 0 then acl end) where grantee <> owner
    ) as rights
from objects
group by owner, acl

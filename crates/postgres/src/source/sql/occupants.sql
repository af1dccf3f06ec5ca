-- dbt's hooks leave a comment on the row type of what they build. Before they have first run, nothing has one.
with marks as (
    select objoid from pg_description
    where classoid = 'pg_type'::regclass and starts_with(description, BUILT_BY_DBT)
)
select
    n.nspname as schema,
    c.relname as name,
    case c.relkind when 'v' then 'view' when 'm' then 'materialized view' when 'f' then 'foreign table' else 'table' end as kind,
    pg_get_userbyid(c.relowner) as owner,
    case when exists (select from marks) then c.reltype in (select objoid from marks) end as is_built_by_dbt,
    array(
        select distinct case when grantee = 0 then 'PUBLIC' else pg_get_userbyid(grantee) end
        from (select c.relacl union all select attacl from pg_attribute where attrelid = c.oid) as lists(acl)
        cross join aclexplode(case when cardinality(acl) > 0 then acl end)
        where grantee <> c.relowner
    ) as grantees
from pg_class c
join pg_namespace n on n.oid = c.relnamespace
where c.relkind in ('r', 'p', 'v', 'm', 'f') and USER_SCHEMA

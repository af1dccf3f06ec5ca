select
    json_build_object('schema', n.nspname, 'name', p.proname) as path,
    pg_get_userbyid(p.proowner) as owner,
    array(
        select case when grantee = 0 then 'public' else pg_get_userbyid(grantee) end
        from aclexplode(nullif(coalesce(p.proacl, acldefault('f', p.proowner)), '{}'))
    ) as runners
from pg_proc p
join pg_namespace n on n.oid = p.pronamespace
where p.prosecdef and p.prorettype not in ('trigger'::regtype, 'event_trigger'::regtype) and USER_SCHEMA
order by n.nspname, p.proname

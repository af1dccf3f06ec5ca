select
    r.rolname as name,
    shobj_description(r.oid, 'pg_authid') as comment,
    r.rolcanlogin as can_log_in,
    not r.rolinherit as is_noinherit,
    r.rolsuper as is_superuser,
    r.rolname ~ '^pg_' as is_built_in,
    r.rolname in ('pg_read_all_data', 'pg_read_server_files', 'pg_execute_server_program') as reads_everything,
    case
        when r.rolcreaterole and current_setting('server_version_num')::integer < 160000
            then 'has CREATEROLE, and so can give itself any role'
        when r.rolreplication then 'has REPLICATION, and so can copy the whole server'
    end as power,
    r.oid in (
        select d.refobjid
        from pg_shdepend d, (select oid from pg_database where datname = current_database()) as here
        where d.classid <> 'pg_auth_members'::regclass and not (d.deptype = 'a' and (
            (d.dbid = here.oid and d.classid in ('pg_class'::regclass, 'pg_namespace'::regclass))
            or (d.dbid = here.oid and d.classid = 'pg_default_acl'::regclass
                and d.objid in (select oid from pg_default_acl where defaclobjtype = 'r'))
            or (d.dbid = here.oid and d.classid = 'pg_proc'::regclass
                and d.objid in (select oid from pg_proc where pronamespace::regnamespace::text = 'bokashi_loads'))
            or (d.classid = 'pg_database'::regclass and d.objid = here.oid)
        ))
    ) as is_in_use,
    pg_has_role(r.oid, 'usage') as is_within_reach
from pg_roles r

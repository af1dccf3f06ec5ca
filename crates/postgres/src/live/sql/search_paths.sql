with settings as (
    select setrole, setdatabase, substr(setting, length('search_path=') + 1) as path
    from pg_db_role_setting, unnest(setconfig) as setting
    where starts_with(setting, 'search_path=') and setdatabase in (0, (select oid from pg_database where datname = current_database()))
)
select
    r.rolname as login,
    (select path from settings where setrole = r.oid and setdatabase <> 0) as own,
    coalesce(
        (select path from settings where (setrole, setdatabase) = (r.oid, 0) or setrole = 0 order by setrole desc, setdatabase desc limit 1),
        -- The server's own setting shows only where none of the connected role's stands over it.
        (
            select case when exists (select from settings where pg_get_userbyid(setrole) = session_user) then boot_val else reset_val end
            from pg_settings where name = 'search_path'
        )
    ) as usual,
    me.rolsuper or me.rolcreaterole and (
        current_setting('server_version_num')::integer < 160000 or pg_has_role(r.oid, 'member with admin option')
    ) as is_within_reach
from pg_roles r, pg_roles me
where me.rolname = current_user and r.rolcanlogin and not r.rolsuper

select distinct 'the credentials for the foreign server ' || srvname from pg_user_mappings
union all
select 'the subscription ' || subname from pg_subscription
where subdbid = (select oid from pg_database where datname = current_database())
union all
-- Applications keep secrets in these.
select distinct 'the database setting ' || split_part(setting, '=', 1)
from pg_db_role_setting, unnest(setconfig) as setting
where setdatabase = (select oid from pg_database where datname = current_database())
    and not (setrole = 0 and split_part(setting, '=', 1) in CARRIED_SETTINGS)
    -- `apply` sets these, and a copy has no logins of its own.
    and not (setrole <> 0 and starts_with(setting, 'search_path='))

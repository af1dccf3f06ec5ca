select
    pg_get_userbyid(d.datdba) as owner,
    pg_has_role(d.datdba, 'usage') as is_owned,
    shobj_description(d.oid, 'pg_database') as comment,
    pg_encoding_to_char(d.encoding) as encoding,
    d.datcollate as collate,
    d.datctype as ctype,
    -- These columns came with versions 15 to 17.
    to_jsonb(d) ->> 'datlocprovider' as provider,
    coalesce(to_jsonb(d) ->> 'datlocale', to_jsonb(d) ->> 'daticulocale') as locale,
    to_jsonb(d) ->> 'daticurules' as rules,
    (
        select coalesce(json_object_agg(name, substr(setting, length(name) + 2)), '{}')
        from pg_db_role_setting, unnest(setconfig) as setting, split_part(setting, '=', 1) as name
        where setdatabase = d.oid and setrole = 0 and name in CARRIED_SETTINGS
    ) as settings,
    d.datacl is not null or d.datconnlimit <> -1 or d.datistemplate or exists (
        select from pg_db_role_setting, unnest(setconfig) as setting
        where setdatabase = d.oid and not (setrole = 0 and split_part(setting, '=', 1) in CARRIED_SETTINGS)
    ) or exists (select from pg_subscription where subdbid = d.oid)
    or exists (select from pg_replication_slots where datoid = d.oid) as is_customised,
    array(select extname from pg_extension where extname <> 'plpgsql') as extensions,
    exists (select from pg_extension where extname <> 'plpgsql' and not pg_has_role(extowner, 'usage')) as has_foreign_extension,
    exists (
        select from pg_largeobject_metadata where obj_description(oid, 'pg_largeobject') is distinct from COPIED_LARGE_OBJECT
    ) as has_large_objects,
    array(select nspname from pg_namespace n where USER_SCHEMA) as schemas
from pg_database d
where d.datname = current_database()

select
    pg_get_userbyid(d.datdba) as owner,
    pg_has_role(d.datdba, 'usage') as is_owned,
    shobj_description(d.oid, 'pg_database') as comment,
    pg_encoding_to_char(d.encoding) as encoding,
    d.datcollate as collate,
    d.datctype as ctype,
    -- These columns came with versions 15 and 17.
    to_jsonb(d) ->> 'datlocprovider' as provider,
    coalesce(to_jsonb(d) ->> 'datlocale', to_jsonb(d) ->> 'daticulocale') as locale,
    (
        select substr(setting, length('search_path=') + 1) from pg_db_role_setting, unnest(setconfig) as setting
        where setdatabase = d.oid and setrole = 0 and setting like 'search_path=%'
    ) as search_path,
    d.datacl is not null or d.datconnlimit <> -1 or d.datistemplate or exists (
        select from pg_db_role_setting, unnest(setconfig) as setting
        where setdatabase = d.oid and not (setrole = 0 and setting like 'search_path=%')
    ) as is_customised,
    array(select extname from pg_extension where extname <> 'plpgsql') as extensions,
    exists (select from pg_extension where extname <> 'plpgsql' and not pg_has_role(extowner, 'usage')) as has_foreign_extension,
    exists (select from pg_largeobject_metadata) as has_large_objects,
    array(select nspname from pg_namespace n where USER_SCHEMA) as schemas
from pg_database d
where d.datname = current_database()

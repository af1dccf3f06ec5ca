select
    n.nspname as name,
    IS_MASKED_SCHEMA as is_masked,
    (select count(*) from pg_depend where refclassid = 'pg_namespace'::regclass and refobjid = n.oid and deptype = 'n') as objects
from pg_namespace n
where USER_SCHEMA
order by n.nspname

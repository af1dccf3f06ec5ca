-- From version 16 a membership has options of its own, and can be revoked only in its grantor's name.
select
    pg_get_userbyid(m.roleid) as role,
    member.rolname as member,
    case when options ? 'set_option' then pg_get_userbyid(m.grantor) end as grantor,
    m.admin_option as administers,
    coalesce((options ->> 'inherit_option')::boolean or (options ->> 'set_option')::boolean, true) as gives_rights,
    coalesce((options ->> 'inherit_option')::boolean = member.rolinherit and (options ->> 'set_option')::boolean, true) as is_plain,
    coalesce((options ->> 'inherit_option')::boolean, member.rolinherit) as inherits
from pg_auth_members m
join pg_roles member on member.oid = m.member
cross join to_jsonb(m) as options
union all
select 'pg_database_owner', pg_get_userbyid(datdba), null, false, true, true, true from pg_database where datname = current_database()

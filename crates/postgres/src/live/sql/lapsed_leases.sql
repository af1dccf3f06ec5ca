-- A lease ends with its login's right to ask, and must not come back with that right.
do $$
begin
    update bokashi_access.requests set ended_by = session_user, ends_at = least(ends_at, clock_timestamp()) where id in (
        select id from bokashi_access.requests
        where ended_by is null and coalesce(ends_at, asked_at + interval '24h') > clock_timestamp()
            and not bokashi_access.holds(login, requesters, 'member')
        for update skip locked
    );
    delete from bokashi_access.leases where id in (
        select id from bokashi_access.leases where not bokashi_access.holds(login, requesters, 'member') for update skip locked
    );
-- This must not stop a revocation.
exception when insufficient_privilege then
end $$

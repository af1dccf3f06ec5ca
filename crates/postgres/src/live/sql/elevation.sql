create schema if not exists bokashi_access;

create table if not exists bokashi_access.terms (
    role name primary key,
    key text not null,
    longest interval not null,
    requesters name not null,
    approvers name
);

create table if not exists bokashi_access.requests (
    id bigint generated always as identity primary key,
    login name not null,
    role name not null,
    requesters name not null,
    duration interval not null,
    reason text not null,
    asked_at timestamptz not null,
    approved_by name,
    ends_at timestamptz,
    ended_by name
);

-- A row is only ever added and deleted. So a transaction whose snapshot still has one sees its end in `xmax`.
create table if not exists bokashi_access.leases (
    id bigint primary key,
    login name not null,
    role name not null,
    requesters name not null,
    ends_at timestamptz not null,
    granted_in xid8
);

-- No grant binds the holders of `pg_write_all_data`.
create or replace function bokashi_access.guard() returns trigger
language plpgsql set search_path = pg_catalog, pg_temp as $$
begin
    if not pg_has_role((select relowner from pg_class where oid = tg_relid), 'usage') then
        raise insufficient_privilege using message = 'only the functions of bokashi_access write here';
    end if;
    return null;
end $$;

create or replace function bokashi_access.holds(login name, role name, how text) returns boolean
language plpgsql stable parallel safe set search_path = pg_catalog, pg_temp as $$
begin
    return coalesce(pg_has_role(to_regrole(quote_ident(login))::oid, to_regrole(quote_ident(role))::oid, how), false);
end $$;

-- Masked views ask this once for a query. A lease counts only once it is committed, and so on record. `verify` sets
-- `bokashi.leases` to have only its own count, which are never committed.
create or replace function bokashi_access.lends(reader name, carriers name[]) returns boolean
language plpgsql stable parallel restricted security definer set search_path = pg_catalog, pg_temp as $$
begin
    return exists (
        select from bokashi_access.leases l, unnest(carriers) as carrier
        where l.login in (reader, session_user) and l.ends_at > clock_timestamp() and l.xmax = '0'
            and (l.granted_in = pg_current_xact_id_if_assigned()) is not true
            and (l.id < 0) = (current_setting('bokashi.leases', true) is not distinct from 'trial')
            and bokashi_access.holds(reader, l.requesters, 'member') and bokashi_access.holds(l.login, l.requesters, 'member')
            and bokashi_access.holds(l.role, carrier, 'usage')
    );
end $$;

-- The caller's own requests, and those that it may approve. The owner sees all.
create or replace function bokashi_access.elevations() returns table (
    id bigint, login name, role name, state text, duration interval, reason text, asked_at timestamptz,
    approved_by name, ends_at timestamptz, ended_by name
) language sql security definer set search_path = pg_catalog, pg_temp as $$
    select r.id, r.login, r.role,
        case
            when r.ended_by is not null then 'ended'
            when r.ends_at <= clock_timestamp() then 'expired'
            when not bokashi_access.holds(r.login, r.requesters, 'member') then 'ended'
            when r.ends_at is null then case when r.asked_at > clock_timestamp() - interval '24h' then 'pending' else 'lapsed' end
            when exists (select from bokashi_access.leases l where l.id = r.id and l.xmax = '0') then 'active'
            else 'ended'
        end,
        r.duration, r.reason, r.asked_at, r.approved_by, r.ends_at, r.ended_by
    from bokashi_access.requests r left join bokashi_access.terms t using (role)
    where r.login = session_user or bokashi_access.holds(session_user, t.approvers, 'member')
        or pg_has_role(session_user, current_user, 'member')
    order by r.id
$$;

-- It runs only inside the others, whose owner alone may write here.
create or replace function bokashi_access.start(request bigint, approver name) returns void
language sql set search_path = pg_catalog, pg_temp as $$
    delete from bokashi_access.leases where id in (
        select id from bokashi_access.leases where ends_at < clock_timestamp() for update skip locked
    );
    with started as (
        update bokashi_access.requests set approved_by = approver, ends_at = clock_timestamp() + duration
        where id = request and ends_at is null and ended_by is null returning *
    )
    insert into bokashi_access.leases select id, login, role, requesters, ends_at, pg_current_xact_id() from started
$$;

create or replace function bokashi_access.elevate(role text, duration interval, reason text) returns bigint
language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
declare
    terms bokashi_access.terms;
    -- An interval's months and days have no fixed length.
    length interval := make_interval(secs => extract(epoch from duration));
    request bigint;
begin
    select * into terms from bokashi_access.terms t where elevate.role in (t.role, t.key) order by t.key = elevate.role desc;
    if not found then
        raise invalid_parameter_value using message = format('the role `%s` cannot be had on request', role);
    elsif not bokashi_access.holds(session_user, terms.requesters, 'member') then
        raise insufficient_privilege using message = format('`%s` holds no role that may ask for `%s`', session_user, role);
    elsif (length > '0' and length <= terms.longest) is not true then
        raise invalid_parameter_value using message = format('the role `%s` can be had for at most %s', role, terms.longest);
    elsif (reason ~ '[^[:space:]\u3000]' and length(reason) <= 1000) is not true then
        raise invalid_parameter_value using message = 'a request needs a reason, of at most 1000 characters';
    end if;
    insert into bokashi_access.requests (login, role, requesters, duration, reason, asked_at)
    values (session_user, terms.role, terms.requesters, length, reason, clock_timestamp()) returning id into request;
    if terms.approvers is null then
        perform bokashi_access.start(request, null);
    end if;
    return request;
end $$;

create or replace function bokashi_access.approve(id bigint) returns bigint
language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
declare
    request record;
begin
    select e.*, t.approvers into request from bokashi_access.elevations() e left join bokashi_access.terms t using (role)
    where e.id = approve.id;
    if not found or not bokashi_access.holds(session_user, request.approvers, 'member') then
        raise insufficient_privilege using message = format('there is no request %s that `%s` may approve', id, session_user);
    elsif request.login = session_user then
        raise insufficient_privilege using message = 'someone else must approve your request';
    elsif request.state <> 'pending' then
        raise invalid_parameter_value using message = format('request %s is %s, and no longer pending', id, request.state);
    end if;
    perform bokashi_access.start(id, session_user);
    return id;
end $$;

create or replace function bokashi_access.end_elevation(id bigint) returns bigint
language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
begin
    if not exists (select from bokashi_access.elevations() e where e.id = end_elevation.id) then
        raise insufficient_privilege using message = format('there is no request %s that `%s` may end', id, session_user);
    end if;
    update bokashi_access.requests r set ended_by = session_user, ends_at = least(r.ends_at, clock_timestamp())
    where r.id = end_elevation.id and r.ended_by is null and (r.ends_at <= clock_timestamp()) is not true;
    delete from bokashi_access.leases l where l.id = end_elevation.id;
    return id;
end $$;

create or replace function bokashi_access.record() returns trigger
language plpgsql set search_path = pg_catalog, pg_temp as $$
begin
    insert into bokashi_audit.events (kind, summary, detail) values (
        'elevation',
        format('request %s: ', new.id) || case
            when tg_op = 'INSERT' then format('asks for %s for %s: %s', new.role, new.duration, new.reason)
            when new.ended_by is not null then format('ends %s of %s', new.role, new.login)
            when new.approved_by is not null then format('approves %s for %s', new.role, new.login)
            else format('has %s', new.role)
        end,
        jsonb_build_object(
            'id', new.id, 'login', new.login, 'role', new.role, 'reason', new.reason, 'seconds', extract(epoch from new.duration)::bigint,
            'approved_by', new.approved_by, 'ended_by', new.ended_by,
            'ends_at', to_char(new.ends_at at time zone 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS.US"Z"')
        )
    );
    return null;
end $$;

drop trigger if exists record on bokashi_access.requests;
create trigger record after insert or update on bokashi_access.requests for each row execute function bokashi_access.record();

do $$
declare name text;
begin
    foreach name in array array['terms', 'requests', 'leases'] loop
        execute format('drop trigger if exists guard on bokashi_access.%I', name);
        execute format('create trigger guard before insert or update or delete or truncate on bokashi_access.%I
            execute function bokashi_access.guard()', name);
    end loop;
end $$

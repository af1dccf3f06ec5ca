create schema if not exists bokashi_audit;

create table if not exists bokashi_audit.events (
    id bigint generated always as identity primary key,
    at timestamptz not null default clock_timestamp(),
    login name not null default session_user,
    kind text not null,
    summary text not null,
    detail jsonb not null
);

-- It binds the holders of `pg_write_all_data` too, and the owner until that one disables it.
create or replace function bokashi_audit.guard() returns trigger
language plpgsql set search_path = pg_catalog, pg_temp as $$
begin
    if tg_op <> 'INSERT' or not pg_has_role((select relowner from pg_class where oid = tg_relid), 'usage') then
        raise insufficient_privilege using message = 'the audit trail can only be added to, by bokashi';
    end if;
    return null;
end $$;

drop trigger if exists guard on bokashi_audit.events;
create trigger guard before insert or update or delete or truncate on bokashi_audit.events execute function bokashi_audit.guard();
alter table bokashi_audit.events enable always trigger guard;

-- Whoever manages roles may record anything, and whoever can read the tables of a copy may record that, in its own name.
create or replace function bokashi_audit.record(kind text, summary text, detail jsonb) returns void
language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
begin
    if (
        pg_has_role(session_user, current_user, 'member')
        or exists (select from pg_roles where rolname = session_user and rolcreaterole)
        or kind = 'copy' and exists (
            select from pg_class c
            where c.oid >= 16384 and relkind in ('r', 'p') and relpersistence <> 't' and has_table_privilege(session_user, c.oid, 'select')
        )
    ) is not true then
        raise insufficient_privilege using message = 'this login may not add to the audit trail';
    end if;
    insert into bokashi_audit.events (kind, summary, detail) values (kind, summary, detail);
end $$

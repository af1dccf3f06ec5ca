-- Default privileges may have opened what was just created. The database's owner gets it all, so that whoever else
-- has that one's rights can go on from here.
do $$
declare
    home regnamespace := SCHEMA_NAME;
    owner regrole := (select datdba from pg_database where datname = current_database());
    statement text;
begin
    for statement in
        with objects(kind, name, acl, holder) as (
            select 'schema', home::text, nspacl, nspowner from pg_namespace where oid = home
            union all
            select case relkind when 'S' then 'sequence' else 'table' end, oid::regclass::text, relacl, relowner
            from pg_class where relnamespace = home and relkind in ('r', 'S')
            union all
            select 'function', oid::regprocedure::text, proacl, proowner from pg_proc where pronamespace = home
        )
        select format('revoke all on %s %s from %s cascade', kind, name, case grantee when 0 then 'public' else grantee::regrole::text end)
        from objects, aclexplode(nullif(acl, '{}')) where grantee <> holder
        union all
        select format('alter %s %s owner to %s', kind, name, owner) from objects
        where kind <> 'sequence' and holder <> owner and pg_has_role(owner, 'usage')
    loop
        execute statement;
    end loop;
    execute format('grant usage on schema %1$s to public; grant execute on all functions in schema %1$s to public', home);
end $$

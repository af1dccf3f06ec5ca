-- A view keeps the columns that it reads from being altered. So each masked view that reads a relation which the
-- script names becomes one of the same shape, which keeps its grants, its marks and the views on it. Reading it
-- fails, since a script that took it for an empty table would lose data.
declare
    script text := SCRIPT;
    statement text;
begin
    for statement in
        select format('create or replace view %s as select %s from %s where current_setting(%L) is null', c.oid::regclass, (
            select string_agg(format('cast(null as %s) %s as %I', format_type(atttypid, atttypmod),
                'collate ' || nullif(attcollation, 0)::regcollation, attname), ', ' order by attnum)
            from pg_attribute where attrelid = c.oid and attnum > 0
        ), (array_agg(source.oid::regclass order by source.relname <> c.relname))[1], 'bokashi.migrating')
        from pg_class c
        join pg_namespace n on n.oid = c.relnamespace
        join pg_rewrite r on r.ev_class = c.oid and r.ev_type = '1'
        join pg_depend d on (d.classid, d.objid, d.refclassid) = ('pg_rewrite'::regclass, r.oid, 'pg_class'::regclass)
        join pg_class source on source.oid = d.refobjid and source.oid <> c.oid
        where IS_MASKED_SCHEMA and strpos(obj_description(c.oid, 'pg_class'), VIEW_MARK) > 0
        group by c.oid, c.relname
        having bool_or(strpos(lower(script), lower(source.relname)) > 0 or exists (
            select from pg_inherits join pg_class parent on parent.oid = inhparent
            where inhrelid = source.oid and strpos(lower(script), lower(parent.relname)) > 0
        ))
        order by c.oid
    loop
        execute statement;
    end loop;
    set local search_path to default;
    -- Run like this, it cannot commit.
    execute script;
    reset role;
    set local search_path = pg_catalog, pg_temp;
end

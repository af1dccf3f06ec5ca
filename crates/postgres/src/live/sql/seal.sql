do $$
declare masked record;
begin
    for masked in
        select c.oid::regclass as name, d.description || SEAL_MARK || VIEW_DIGEST as sealed
        from pg_description d join pg_class c on c.oid = d.objoid join pg_rewrite r on r.ev_class = c.oid and r.ev_type = '1'
        where d.classoid = 'pg_class'::regclass and d.xmin = pg_current_xact_id()::xid and starts_with(d.description, VIEW_MARK)
    loop
        execute format('comment on view %s is %L', masked.name, masked.sealed);
    end loop;
end $$

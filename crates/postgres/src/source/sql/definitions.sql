with own as (select oid from pg_namespace n where USER_SCHEMA),
texts(class, object, part, text) as (
    select classoid, objoid, objsubid, description from pg_description where objoid >= 16384
    union all select tableoid, oid, 0, pg_get_expr(adbin, adrelid) from pg_attrdef
    union all select tableoid, oid, 0, pg_get_constraintdef(oid) from pg_constraint where contype = 'c' and connamespace in (table own)
    union all select tableoid, oid, 0, prosrc from pg_proc where pronamespace in (table own)
    union all select tableoid, oid, 0, pg_get_triggerdef(oid) from pg_trigger where not tgisinternal
    union all select tableoid, oid, 0, concat(pg_get_expr(polqual, polrelid), ' ', pg_get_expr(polwithcheck, polrelid)) from pg_policy
    union all select tableoid, oid, 0, pg_get_ruledef(oid) from pg_rewrite where oid >= 16384
    union all select tableoid, oid, 0, typdefault from pg_type where typnamespace in (table own)
    union all select 'pg_type'::regclass, enumtypid, 0, enumlabel from pg_enum
    union all select tableoid, oid, 0, concat(
        relname, ' ', pg_get_expr(relpartbound, oid), ' ', case when relkind in ('i', 'I') then pg_get_indexdef(oid) end
    ) from pg_class where relnamespace in (table own)
)
select pg_describe_object(class, object, part) as name, text from texts
where text <> '' and not exists (select from pg_depend where (classid, objid, deptype) = (class, object, 'e'))

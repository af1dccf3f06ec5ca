with tables as (
    select unnest(OIDS) as oid union select relid::oid from unnest(OIDS) as whole, pg_partition_tree(whole)
)
select
    format('alter table %s drop constraint %I;', conrelid::regclass, conname) as removal,
    format(
        'alter table %1$s add constraint %2$I %3$s; comment on constraint %2$I on %1$s is %4$L;',
        conrelid::regclass, conname, pg_get_constraintdef(oid), obj_description(oid, 'pg_constraint')
    ) as restoration
from pg_constraint where contype = 'f' and conparentid = 0 and (conrelid in (table tables) or confrelid in (table tables))
union all
select
    format('alter table only %s disable trigger %I;', tgrelid::regclass, tgname),
    format('alter table only %s enable %s trigger %I;', tgrelid::regclass, case tgenabled when 'A' then 'always' end, tgname)
from pg_trigger where tgrelid in (table tables) and tgconstraint not in (select oid from pg_constraint where contype <> 't')
    and tgenabled in ('O', 'A')

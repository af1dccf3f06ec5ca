select
    k.conrelid::bigint as child,
    array(
        select attname from unnest(k.conkey) with ordinality as key(number, place)
        join pg_attribute on attrelid = k.conrelid and attnum = number order by place
    ) as child_columns,
    k.confrelid::bigint as parent,
    array(
        select attname from unnest(k.confkey) with ordinality as key(number, place)
        join pg_attribute on attrelid = k.confrelid and attnum = number order by place
    ) as parent_columns
from pg_constraint k
where k.contype = 'f' and k.conparentid = 0
order by k.oid

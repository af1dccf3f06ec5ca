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
    ) as parent_columns,
    array(
        select attname from pg_attribute
        where attrelid = k.conrelid and attnum = any (k.conkey) and not exists (
            select from pg_constraint other
            where (other.conrelid = attrelid and other.contype = 'c' and attnum = any (other.conkey))
                or (other.confrelid = attrelid and attnum = any (other.confkey))
        )
    ) as unconstrained_columns,
    k.confmatchtype = 'f' as is_match_full,
    k.convalidated as is_valid
from pg_constraint k
where k.contype = 'f' and k.conparentid = 0
order by k.oid

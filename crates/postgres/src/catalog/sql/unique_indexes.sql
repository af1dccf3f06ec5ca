select
    i.indrelid::bigint as relation,
    c.relname as name,
    array(
        select attname from pg_attribute
        where attrelid = i.indrelid and attnum > 0 and (
            attnum = any ((i.indkey::int2[])[0:i.indnkeyatts - 1])
            -- pg_depend would not tell an expression's columns from those of the WHERE clause.
            or i.indexprs::text like '%:varattno ' || attnum || ' %'
        )
        order by array_position(i.indkey::int2[], attnum)
    ) as columns,
    i.indisprimary as is_primary,
    i.indisexclusion as is_exclusion,
    i.indexprs is not null as has_expression,
    i.indpred is not null as is_partial,
    coalesce((to_jsonb(i) ->> 'indnullsnotdistinct')::boolean, false) as nulls_collide
from pg_index i
join pg_class c on c.oid = i.indexrelid
join pg_namespace n on n.oid = c.relnamespace
where (i.indisunique or i.indisexclusion) and i.indisvalid and USER_SCHEMA
order by i.indexrelid

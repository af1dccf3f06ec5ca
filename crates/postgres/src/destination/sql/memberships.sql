select
    quote_ident(pubname) as publication,
    'table only ' || prrelid::regclass as member,
    concat(
        (
            select '(' || string_agg(quote_ident(attname), ', ' order by attnum) || ')'
            from pg_attribute where attrelid = prrelid and attnum = any (prattrs)
        ),
        ' where (' || pg_get_expr(prqual, prrelid) || ')'
    ) as details,
    pg_has_role(pubowner, 'usage') as may_add
from pg_publication p join pg_publication_rel on prpubid = p.oid
union all
select quote_ident(pubname), 'tables in schema ' || pnnspid::regnamespace, '', current_setting('is_superuser')::boolean
from pg_publication p join pg_publication_namespace on pnpubid = p.oid

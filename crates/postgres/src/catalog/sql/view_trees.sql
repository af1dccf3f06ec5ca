select
    r.ev_class::bigint as oid,
    r.ev_action::text as tree,
    array(
        select json_build_array(refobjid::bigint, refobjsubid) from pg_depend
        where classid = 'pg_rewrite'::regclass and objid = r.oid and refclassid = 'pg_class'::regclass and refobjid <> r.ev_class
    ) as reads
from pg_rewrite r
where r.ev_type = '1' and r.ev_class = any(VIEW_OIDS)

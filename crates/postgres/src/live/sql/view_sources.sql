-- Each view and materialized view, with each relation that it reads.
select distinct r.ev_class::bigint as view, d.refobjid::bigint as source
from pg_rewrite r
join pg_depend d on (d.classid, d.objid, d.refclassid) = ('pg_rewrite'::regclass, r.oid, 'pg_class'::regclass)
where r.ev_type = '1' and r.ev_class >= 16384 and d.refobjid <> r.ev_class

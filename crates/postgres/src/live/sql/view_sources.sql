-- Each view and materialized view, with each relation that it reads, and the columns that it names there.
select r.ev_class::bigint as view, d.refobjid::bigint as source, array_remove(array_agg(attname), null) as columns
from pg_rewrite r
join pg_depend d on (d.classid, d.objid, d.refclassid) = ('pg_rewrite'::regclass, r.oid, 'pg_class'::regclass)
left join pg_attribute on (attrelid, attnum) = (d.refobjid, d.refobjsubid)
where r.ev_type = '1' and r.ev_class >= 16384 and d.refobjid <> r.ev_class
group by 1, 2

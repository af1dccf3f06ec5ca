-- The sequences that the tables' integer columns own, or draw their defaults from.
select
    s.seqrelid::regclass::text as name,
    string_agg(format('select %I from %s', a.attname, a.attrelid::regclass), ' union all ') as query,
    s.seqincrement as step, s.seqmin as min,
    least(s.seqmax, min(2::numeric ^ (8 * a.attlen - 1) - 1))::bigint as max
from pg_attribute a
join pg_sequence s on s.seqrelid in (
    select objid from pg_depend
    where (classid, refclassid, refobjid, refobjsubid) = ('pg_class'::regclass, 'pg_class'::regclass, a.attrelid, a.attnum)
    union all
    select refobjid from pg_attrdef d join pg_depend on (classid, objid) = (d.tableoid, d.oid)
    where (d.adrelid, d.adnum) = (a.attrelid, a.attnum)
)
where a.attrelid = any(OIDS) and a.atttypid in ('int2'::regtype, 'int4'::regtype, 'int8'::regtype)
group by s.seqrelid, s.seqincrement, s.seqmin, s.seqmax

select c.oid::bigint as oid, coalesce(attname, '') as column, description as text
from pg_description d
join pg_class c on (c.oid, c.tableoid) = (d.objoid, d.classoid)
left join pg_attribute on (attrelid, attnum) = (c.oid, d.objsubid)
where c.oid >= 16384

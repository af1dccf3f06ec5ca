-- Any lock on a masked view keeps it from being replaced, and an exclusive one on a table from being read.
select distinct json_build_object('schema', nspname, 'name', relname)::jsonb as path, pid, usename as login
from pg_locks l
join pg_stat_activity a using (pid)
join pg_class c on c.oid = l.relation
join pg_namespace n on n.oid = c.relnamespace
where granted and a.datname = current_database() and usename is not null and (IS_MASKED_SCHEMA or mode = 'AccessExclusiveLock')
order by pid

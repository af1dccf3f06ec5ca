-- Only this mode keeps a reader out. A session that waits for it does so too, and waits for those who hold any.
with exclusive as (
    select l.relation, l.pid, l.granted
    from pg_locks l join pg_class c on c.oid = l.relation
    where l.mode = 'AccessExclusiveLock' and l.database = (select oid from pg_database where datname = current_database())
        and c.relkind in ('r', 'p', 'v', 'm', 'f') and c.relpersistence <> 't'
)
select distinct
    n.nspname || '.' || c.relname as relation,
    holder.pid,
    a.usename as login,
    nullif(a.application_name, '') as application
from exclusive e
join pg_class c on c.oid = e.relation
join pg_namespace n on n.oid = c.relnamespace
cross join unnest(case when e.granted then array[e.pid] else e.pid || pg_blocking_pids(e.pid) end) as holder(pid)
left join pg_stat_activity a on a.pid = holder.pid
order by 1, 2

-- A reader may hold one of these and then ask for another. So all are taken together, and given up again before a
-- reader who waits for one could suspect a deadlock.
declare
    names text[] := EXCLUSIVE_NAMES;
    usual text := current_setting('lock_timeout');
    deadline timestamptz := clock_timestamp() + nullif(usual::interval, '0');
    patience interval := current_setting('deadlock_timeout')::interval / 2;
    started timestamptz;
    name text;
    busy text;
begin
    loop
        started := null;
        begin
            -- While it holds nothing, it can wait for the one that was in its way.
            perform set_config('lock_timeout', case when deadline is null then 0
                else greatest(1, extract(epoch from deadline - clock_timestamp()) * 1000) end::integer::text, true);
            foreach name in array array_remove(array[busy], null) || names || SHARED_NAMES loop
                busy := name;
                if name = any(names) then
                    -- LOCK would also lock all that a view reads. This changes nothing, and locks only the relation.
                    execute format('alter table %s owner to %s', name, (select relowner::regrole from pg_class where oid = name::regclass));
                    started := coalesce(started, clock_timestamp());
                else
                    execute format('select from %s limit 0', name);
                end if;
                perform set_config('lock_timeout', greatest(1,
                    extract(epoch from coalesce(started, clock_timestamp()) + patience - clock_timestamp()) * 1000)::integer::text, true);
            end loop;
            exit;
        exception when lock_not_available or deadlock_detected then
            if clock_timestamp() >= deadline then
                raise;
            end if;
            perform pg_sleep(random() / 20);
        end;
    end loop;
    perform set_config('lock_timeout', usual, true);
end

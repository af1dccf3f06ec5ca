-- A load's own function passes its form, and lends its owner's rights. Nothing in a request is trusted.
declare
    most constant integer := MOST_FLAWS + 1;
    caller constant name := coalesce(nullif(current_setting('role'), 'none'), session_user);
    target_sql constant text := format('%I.%I', form->>'schema', form->>'table');
    key_names constant text[] := array(select jsonb_array_elements_text(form->'key'));
    names constant text[] := array(select jsonb_array_elements_text(request->'columns'));
    target regclass := (
        select c.oid from pg_class c join pg_namespace n on n.oid = c.relnamespace
        where (n.nspname, c.relname) = (form->>'schema', form->>'table') and c.relkind in ('r', 'p')
    );
    -- Whether a row was there would confirm a guessed value to anyone else.
    sees_raw boolean := not exists (
        select from pg_attribute where attrelid = target and attnum > 0 and not attisdropped
            and not has_column_privilege(caller, target, attnum, 'select')
    ) and not exists (
        select from pg_class where oid = target and relrowsecurity and not pg_has_role(caller, relowner, 'usage')
    );
    is_owner constant boolean := pg_has_role(caller, current_user, 'usage');
    is_commit constant boolean := request->>'mode' is not distinct from 'commit';
    field record;
    candidate record;
    holder text;
    staged text[] := '{}';
    typed text[] := '{}';
    aliased text[] := '{}';
    likeness text[] := '{}';
    keys text[] := '{}';
    matches text[] := '{}';
    assignments text[] := '{}';
    changes text[] := '{}';
    -- For each of the names.
    are_text boolean[] := '{}';
    normals text[] := '{}';
    differences text[] := '{}';
    -- Whether the answer depends on the masks of stored values, and where the file has those.
    is_compared boolean := false;
    masked jsonb := '[]';
    mask_tests text[] := '{}';
    tested_names text[] := '{}';
    returned text[] := '{s.bokashi_place}';
    source text;
    new_rows text;
    identity text;
    stored_identity text;
    is_unique text;
    unique_rows text;
    part_names text;
    is_there text;
    is_changed text;
    is_unchanged text;
    comparison text;
    previewing text;
    updating text;
    flaws jsonb := '[]';
    found_flaws jsonb;
    may_repeat boolean;
    has_rows boolean;
    inserted bigint;
    updated bigint := 0;
    rule_name text;
begin
    case request->>'action'
    when 'form' then
        return form || '{"version": RUNNER_VERSION}';
    when 'history' then
        return coalesce((
            select jsonb_agg(jsonb_build_object(
                'at', h.at, 'who', h.who, 'files', h.files, 'is_loaded', h.is_loaded, 'rows_read', h.rows_read,
                'counts', case when sees_raw and target is not null and h.is_loaded
                    then jsonb_build_object('inserted', h.inserted, 'updated', h.updated) end
            ) order by h.at desc)
            from (select * from bokashi_loads.history where load = form->>'load' order by at desc limit 20) as h
        ), '[]');
    when 'give_up' then
        insert into bokashi_loads.history (load, files, digests, is_loaded, rows_read)
        select form->>'load', it.files, it.digests, false, it.rows_read
        from jsonb_to_record(request->'attempt') as it(files text[], digests text[], rows_read bigint);
        return 'null';
    when 'stage', 'merge' then
        null;
    end case;

    if target is null and (form->>'create')::boolean and request ? 'types' then
        if exists (select from jsonb_array_elements_text(request->'types') as it where it !~ '^[a-z ]+(\([0-9, ]+\))?$') then
            return '{"refused": "42704"}';
        end if;
        if to_regnamespace(quote_ident(form->>'schema')) is null then
            execute format('create schema %I', form->>'schema');
        end if;
        execute format('create table %s (%s%s)', target_sql, (
            select string_agg(format('%I %s', names[place], type), ', ' order by place)
            from jsonb_array_elements_text(request->'types') with ordinality as it(type, place)
            where type::regtype in (select oid from pg_type where typnamespace = 'pg_catalog'::regnamespace)
        ), (select ', primary key (' || string_agg(quote_ident(it), ', ') || ')' from unnest(key_names) as it));
        target := target_sql::regclass;
        -- Default privileges would open it before it has masks.
        for holder in
            select distinct case when grantee = 0 then 'public' else grantee::regrole::text end
            from pg_class, aclexplode(relacl) where oid = target and grantee <> relowner
        loop
            execute format('revoke all on %s from %s', target_sql, holder);
        end loop;
    end if;

    -- A view that the caller put in its place would run with the owner's rights.
    if request->>'action' = 'merge' and not exists (
        select from pg_class where oid = to_regclass('pg_temp.bokashi_rows') and relkind = 'r'
            and pg_get_userbyid(relowner) = current_user
    ) then
        return '{"refused": "42P01"}';
    end if;
    for field in
        select
            a.attname as name, 'c' || given.place as cell, 'bokashi_' || given.place as alias, given.place,
            base.typcategory = 'S' as is_text, a.attidentity = 'a' as is_fixed,
            format_type(a.atttypid, -1) as bare_type, format_type(a.atttypid, a.atttypmod) as declared_type,
            -- The caller has read these already, so COPY can store them as they are.
            a.atttypid = any('{text, varchar, bpchar, int2, int4, int8, numeric, float4, float8, bool, date, time,
                timestamp, timestamptz, uuid, bytea}'::regtype[]) as is_plain,
            case when a.attcollation not in (0, 100) then ' collate ' || a.attcollation::regcollation else '' end as collation_sql,
            case
                when base.oid = 'numeric'::regtype then 'trim_scale(%s)'
                when base.oid = 'json'::regtype then '%s::jsonb'
                else '%s'
            end as normal,
            -- citext has its own `=`, which is not on this function's path.
            coalesce((
                select min(oprnamespace::regnamespace::text) from pg_operator
                where (oprname, oprleft, oprright, oprnamespace) = ('=', base.oid, base.oid, base.typnamespace)
            ), 'pg_catalog') as equality
        from unnest(names) with ordinality as given(name, place)
        join pg_attribute a on (a.attrelid, a.attname) = (target, given.name) and a.attnum > 0 and not a.attisdropped
        join pg_type t on t.oid = a.atttypid
        join pg_type base on base.oid = coalesce(nullif(t.typbasetype, 0), t.oid)
        order by given.place
    loop
        staged := staged || format('%s %s', field.cell, case when field.is_plain then field.declared_type else 'text' end);
        typed := typed || format('cast(%s as %s)%s as %s', field.cell, field.bare_type, field.collation_sql, field.alias);
        aliased := aliased || format('%s as %I', field.alias, field.name);
        are_text[field.place] := field.is_text;
        normals[field.place] := field.normal;
        likeness := likeness || array[[format(field.normal, 's.' || field.alias), format(field.normal, format('t.%I', field.name))]];
        if field.name = any(key_names) then
            keys := keys || ('s.' || field.alias);
            returned := returned || ('s.' || field.alias);
            matches := matches || format('t.%I operator(%s.=) s.%s', field.name, field.equality, field.alias);
        elsif not field.is_fixed then
            assignments := assignments || format('%I = s.%s', field.name, field.alias);
            differences[field.place] := format(
                case when field.is_plain then '%s is distinct from %s' else '%s::text is distinct from %s::text' end,
                likeness[array_length(likeness, 1)][1], likeness[array_length(likeness, 1)][2]
            );
            changes := changes || differences[field.place];
        end if;
        if request->>'action' = 'merge' and not field.is_plain then
            begin
                execute format('select count(cast(%s as %s)) from pg_temp.bokashi_rows', field.cell, field.bare_type);
            exception when data_exception or integrity_constraint_violation then
                for candidate in execute format('select place, %s as cell from pg_temp.bokashi_rows', field.cell) loop
                    begin
                        execute format('select cast($1 as %s)', field.bare_type) using candidate.cell;
                    exception when data_exception or integrity_constraint_violation then
                        flaws := flaws || jsonb_build_object(
                            'kind', 'type', 'row', candidate.place, 'column', field.name, 'expected', field.declared_type
                        );
                    end;
                    exit when jsonb_array_length(flaws) >= most;
                end loop;
            end;
        end if;
    end loop;
    if cardinality(names) = 0 or cardinality(staged) <> cardinality(names) or cardinality(keys) <> cardinality(key_names) then
        return '{"refused": "42703"}';
    end if;

    -- Such a rule compares new values with stored ones, so its verdicts would spell those out.
    select conname into rule_name from pg_constraint
    where conrelid = target and not sees_raw and keys <> '{}'
        and conkey && array(select attnum from pg_attribute where attrelid = target and attname = any(names) and attname <> all(key_names))
        and conkey && array(select attnum from pg_attribute where attrelid = target and attname <> all(names));
    if rule_name is not null then
        return jsonb_build_object('refused', 'partial', 'rule', rule_name);
    end if;

    if request->>'action' = 'stage' then
        execute format('create temporary table bokashi_rows (place bigint, %s) on commit drop', array_to_string(staged, ', '));
        execute format('grant insert on pg_temp.bokashi_rows to %I', caller);
        return 'null';
    end if;
    if flaws <> '[]' then
        return jsonb_build_object('flaws', flaws);
    end if;

    -- The planner needs little more than the number of rows.
    perform set_config('default_statistics_target', '10', true);
    analyze pg_temp.bokashi_rows;
    source := format('(select ctid, place as bokashi_place, %s from pg_temp.bokashi_rows) as s', array_to_string(typed, ', '));
    identity := format('row(%s)::text', array_to_string(likeness[:][1:1], ', '));
    for field in
        select conname as name, pg_get_expr(conbin, conrelid) as rule,
            array(select attname from pg_attribute where attrelid = target and attnum = any(conkey)) as columns
        from pg_constraint
        where conrelid = target and contype = 'c'
            and conkey <@ array(select attnum from pg_attribute where attrelid = target and attname = any(names))
    loop
        execute format(
            'select jsonb_agg(jsonb_build_object(''kind'', ''check'', ''row'', place, ''name'', $1, ''columns'', $3)) from '
            '(select bokashi_place as place from %s where (select not (%s) from (select %s) as cells) limit $2) as bad',
            source, field.rule, array_to_string(aliased, ', ')
        ) into found_flaws using field.name, most, field.columns;
        flaws := flaws || coalesce(found_flaws, '[]');
    end loop;

    if keys = '{}' then
        keys := array[identity];
        stored_identity := format('row(%s)::text', array_to_string(likeness[:][2:2], ', '));
        matches := array[format('%s = %s', stored_identity, identity)];
        assignments := '{}';
    end if;
    -- Equal keys have equal hashes, which are far cheaper to sort. A few types, such as money, have none.
    begin
        execute format('select count(distinct %s) < count(*) from %s', (
            select string_agg(format('hash_array_extended(array[%s], %s)', it, seed), ' # ')
            from unnest(keys) with ordinality as key(it, seed)
        ), source) into may_repeat;
    exception when undefined_function then
        may_repeat := true;
    end;
    if may_repeat and key_names <> '{}' then
        execute format(
            'with repeats as (select bokashi_place as place, first_value(bokashi_place) over w as first, %1$s <> first_value(%1$s) over w as differs '
            'from %2$s window w as (partition by %3$s order by bokashi_place)), '
            'gone as (delete from pg_temp.bokashi_rows where place in (select place from repeats where place <> first)) '
            'select jsonb_agg(jsonb_build_object(''kind'', ''clash'', ''row'', place, ''first'', first)) '
            'from (select * from repeats where differs order by place limit $1) as bad',
            identity, source, array_to_string(keys, ', ')
        ) into found_flaws using most;
        flaws := flaws || coalesce(found_flaws, '[]');
    end if;
    UNIQUE_CHECKS
    if flaws <> '[]' or request->>'mode' = 'check' then
        return jsonb_build_object('flaws', flaws);
    end if;

    is_there := format('exists (select from %s as t where %s)', target_sql, array_to_string(matches, ' and '));
    is_changed := format('%s and (%s)', array_to_string(matches, ' and '), array_to_string(changes, ' or '));
    is_unchanged := array_to_string(matches, ' and ')
        || case when assignments = '{}' then '' else format(' and not (%s)', array_to_string(changes, ' or ')) end;
    if is_commit then
        -- Readers go on. Another load waits, and then sees what this one wrote.
        if current_setting('transaction_isolation') <> 'read committed' then
            return '{"refused": "25001"}';
        end if;
        execute format('lock table %s in share row exclusive mode', target_sql);
    end if;
    execute format('select exists (select from %s)', target_sql) into has_rows;
    if has_rows and not is_owner and not form ? 'applied' then
        return '{"refused": "outdated"}';
    end if;
    MASK_CHECKS
    if sees_raw then
        flaws := flaws || masked;
    end if;
    if flaws <> '[]' or not (is_commit or sees_raw) then
        return jsonb_build_object('flaws', flaws);
    end if;

    -- Without a key, the table is to have a row as often as any one file has it. Only those that it lacks stay staged.
    if may_repeat and key_names = '{}' then
        -- A unique constraint says that equal rows are one.
        select coalesce(string_agg(format('num_nulls(%s) = 0', cells), ' or '), 'false') into is_unique from (
            select string_agg('s.bokashi_' || array_position(names, attname::text), ', ') as cells
            from pg_constraint c join pg_attribute on attrelid = target and attnum = any(conkey)
            where conrelid = target and contype in ('p', 'u') group by c.oid having bool_and(attname = any(names))
        ) as rules;
        execute format(
            'with given as (select place, identity, case when is_unique then 1 '
            'else row_number() over (partition by identity, width_bucket(place, $1) order by place) end as nth '
            'from (select bokashi_place as place, %1$s collate "C" as identity, %5$s as is_unique from %2$s) as s), '
            'stored as (select identity, count(*) as copies from (select %3$s collate "C" as identity from %4$s as t) as t '
            'where identity in (select identity from given) group by identity) '
            'delete from pg_temp.bokashi_rows where place in (select place from '
            '(select *, min(place) over (partition by identity, nth) as first from given) as given '
            'left join stored using (identity) where place <> first or nth <= copies)',
            identity, source, stored_identity, target_sql, is_unique
        ) using array(select jsonb_array_elements_text(request->'attempt'->'file_starts')::bigint);
        is_there := 'false';
    end if;

    -- Each reads the rows as they were before the statement.
    comparison := format(
        ' select (select count(distinct bokashi_place) from changed), (select jsonb_agg('
        'jsonb_build_object(''kind'', ''masked'', ''row'', bokashi_place, ''column'', $1[at])) from '
        '(select distinct bokashi_place, unnest(array_positions(array[%s]::boolean[], true)) as at '
        'from changed as s join %s as t on %s where %L order by 1, 2 limit $2) as bad)',
        array_to_string(mask_tests, ', '), target_sql, array_to_string(matches, ' and '), mask_tests <> '{}'
    );
    previewing := format(
        'with changed as (select %s from %s where exists (select from %s as t where %s))',
        array_to_string(returned, ', '), source, target_sql, is_changed
    ) || comparison;
    updating := format(
        'with changed as (update %s as t set %s from %s where %s returning %s)',
        target_sql, array_to_string(assignments, ', '), source, is_changed, array_to_string(returned, ', ')
    ) || comparison;

    -- An operator's rows are written even if they are masked, so that no error of the table's tells that they are not.
    begin
        if assignments <> '{}' then
            execute case when is_commit then updating else previewing end into updated, found_flaws using tested_names, most;
            masked := coalesce(found_flaws, masked);
        end if;
        if masked <> '[]' and sees_raw then
            raise sqlstate 'BK001';
        end if;
        if not is_commit then
            execute format('select count(*) from %s where not %s', source, is_there) into inserted;
        else
            -- Staged rows lie in the file's order, and the new ones are fetched by address to keep it without sorting them.
            -- The grouping also ends the join first, which could rescan a table that it is filling.
            new_rows := case when not has_rows then source else format(
                '(select array_agg(ctid) as ctids from %1$s where not %2$s group by bokashi_place >> 16 order by bokashi_place >> 16) as batch, '
                'lateral (select * from %1$s where ctid = any(ctids) offset 0) as s',
                source, is_there
            ) end;
            execute format(
                'insert into %s (%s) overriding system value select %s from %s',
                target_sql, (select string_agg(quote_ident(it), ', ') from unnest(names) as it),
                (select string_agg('bokashi_' || it, ', ') from generate_series(1, cardinality(names)) as it), new_rows
            );
            get diagnostics inserted = row_count;
            set constraints all immediate;
        end if;
        if masked <> '[]' then
            raise sqlstate 'BK001';
        end if;
    exception when others then
        -- A masked value can break a constraint too, and is the better explanation.
        if sqlstate <> 'BK001' then
            if sees_raw and mask_tests <> '{}' then
                execute previewing into updated, found_flaws using tested_names, most;
                masked := coalesce(found_flaws, masked);
            end if;
            if masked = '[]' or not sees_raw then
                raise;
            end if;
        end if;
    end;
    if masked <> '[]' and sees_raw then
        return jsonb_build_object('flaws', masked);
    end if;

    -- Either answer tests a guess at a masked value, so a wrong guess must stay loaded and on record. A rollback does not
    -- undo `setval`, which therefore counts the answers that were thrown away. `nextval` would skip some after a crash.
    if is_compared and not sees_raw then
        lock table bokashi_loads.answers in exclusive mode;
        if (select last_value from bokashi_loads.answer_count)
            - (select count(*) from bokashi_loads.answers where xact <> txid_current()) >= MOST_ROLLBACKS
        then
            raise sqlstate 'BK002';
        end if;
        perform setval('bokashi_loads.answer_count', last_value + 1) from bokashi_loads.answer_count;
        insert into bokashi_loads.answers values (txid_current());
    end if;
    if masked <> '[]' then
        perform bokashi_loads.run(form, request || '{"action": "give_up"}');
        return '{"refused": "masked"}';
    end if;

    if is_commit then
        -- Else the next row without a number would get one that the file has used.
        for field in
            select name, pg_get_serial_sequence(target_sql, name) as sequence from unnest(names) as name
            join pg_sequence on seqrelid = pg_get_serial_sequence(target_sql, name)::regclass and seqincrement > 0
        loop
            execute format(
                'select setval($1, max(%1$I)) from %2$s having max(%1$I) >= (select last_value from %3$s)',
                field.name, target_sql, field.sequence
            ) using field.sequence::regclass;
        end loop;
        insert into bokashi_loads.history (load, files, digests, is_loaded, rows_read, inserted, updated)
        select form->>'load', it.files, it.digests, true, it.rows_read, inserted, updated
        from jsonb_to_record(request->'attempt') as it(files text[], digests text[], rows_read bigint);
    end if;
    return jsonb_build_object('counts', case when sees_raw then jsonb_build_object('inserted', inserted, 'updated', updated) end);
exception when others then
    -- The message, and its detail, may quote a row that was there.
    get stacked diagnostics rule_name = constraint_name;
    return jsonb_build_object('refused', sqlstate, 'rule', nullif(rule_name, ''));
end

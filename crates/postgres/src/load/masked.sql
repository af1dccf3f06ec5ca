-- Looks for what was exported through the masks. It sets `mask_tests`, and adds to `flaws` and `masked`.
    declare
        given_text text[] := '{}';
        stored_text text[] := '{}';
        spellings text[] := '{}';
        tier jsonb;
        twin record;
    begin
        -- The caller's program has looked too, and the table's owner could write it without this function.
        for field in
            select name, 'c' || place as cell, string_agg(sign, '|') as pattern
            from unnest(names, are_text) with ordinality as given(name, is_text, place)
            join jsonb_each(form->'signs') as signs on signs.key = name, jsonb_array_elements_text(value->'cell') as sign
            where is_text group by name, place
        loop
            execute format(
                'select jsonb_agg(jsonb_build_object(''kind'', ''sign'', ''row'', place, ''column'', $1)) from (select place '
                'from (select place, %s::text as cell from pg_temp.bokashi_rows limit $2) as sample where cell ~ $3 limit $4) as bad',
                field.cell
            ) into found_flaws using field.name, case when is_owner then 10000 end, '^(?:' || field.pattern || ')$', most;
            flaws := flaws || coalesce(found_flaws, '[]');
        end loop;

        for at in 1 .. cardinality(names) loop
            spellings[at] := format(
                case when are_text[at] then 'regexp_replace(%s, %s, '''')' else '%s' end,
                format('coalesce(%s::text, '''') collate "C"', normals[at]), quote_literal(BLANK_PATTERN)
            );
            given_text[at] := format(spellings[at], 's.bokashi_' || at);
            stored_text[at] := format(spellings[at], format('t.%I', names[at]));
        end loop;

        for field in
            select name, place, array_agg(distinct mask->>'sql') filter (where mask->>'sql' is not null) as masks,
                string_agg(distinct mask->>'test', ' or ') as tests
            from jsonb_array_elements(form->'tiers') as each_tier, jsonb_each(each_tier) as masks(key, mask)
            join unnest(names) with ordinality as given(name, place) on name = key
            where has_rows and not (mask->>'is_allowed')::boolean
            group by name, place
        loop
            is_compared := true;
            begin
                execute format('select %s from %s limit 0', array_to_string(field.masks, ', '), target_sql);
            exception when syntax_error_or_access_rule_violation or invalid_schema_name then
                return jsonb_build_object('refused', 'mask', 'rule', field.name);
            end;
            continue when differences[field.place] is null or assignments = '{}';
            tested_names := tested_names || field.name;
            returned := returned || ('s.bokashi_' || field.place);
            mask_tests := mask_tests || format(
                'case when %s then %s <> %s and (%s) end',
                differences[field.place], given_text[field.place], stored_text[field.place],
                concat_ws(
                    ' or ', 'false',
                    (select string_agg(format('%s = %s', given_text[field.place], format(spellings[field.place], '(' || it || ')')), ' or ')
                    from unnest(field.masks) as it),
                    replace(replace(field.tests, 'BOKASHI_GIVEN', given_text[field.place]), 'BOKASHI_STORED', stored_text[field.place])
                )
            );
        end loop;

        -- A masked key finds no row, or another person's.
        for tier in select * from jsonb_array_elements(form->'tiers') where is_compared and (sees_raw or is_commit) loop
            select
                bool_or(is_key and is_masked and not (mask->>'is_allowed')::boolean) as is_needed,
                bool_or(is_key and is_text and key_names <> '{}' and (mask->>'is_evident')::boolean) as is_evident,
                string_agg(format('%s as m%s', format(spelling, case when is_masked then '(' || (mask->>'sql') || ')' else format('t.%I', name) end), place), ', ') as outputs,
                concat_ws(', ', '1', string_agg(mask->>'spread', ', ') filter (where is_key and is_masked)) as spreads,
                string_agg(format('%s = m%s', sent, place), ' and ') filter (where is_key) as same_key,
                string_agg(format('%s = m%s', sent, place), ' and ') as same_row,
                string_agg(kept, ', ') filter (where is_key and is_masked) as raw_key,
                string_agg('m' || place, ', ') filter (where is_key and is_masked) as masked_key,
                string_agg(kept, ', ') filter (where is_key and not is_masked) as kept_rest,
                string_agg(sent, ', ') filter (where is_key and not is_masked) as sent_rest
            into twin
            from unnest(names, are_text, spellings, given_text, stored_text) with ordinality as it(name, is_text, spelling, sent, kept, place)
            left join jsonb_each(tier) as masks(key, mask) on key = name,
            lateral (select key_names = '{}' or name = any(key_names) as is_key, mask->>'sql' is not null as is_masked) as kind;
            continue when twin.is_needed is not true or twin.is_evident;
            execute format(
                'select jsonb_agg(jsonb_build_object(''kind'', ''twin'', ''row'', bokashi_place)) from (' || TWINS_QUERY || ' order by 2 limit $1) as bad',
                format('select * from %s where not exists (select from %s as t where %s)', source, target_sql, is_unchanged),
                -- A full join is never a nested loop, which would mask the whole table again for each row that was sent.
                format(
                    'select * from (select s.ctid, bokashi_place, spread, (%s)::int as is_whole, raw_key <> row(%s)::text as is_changed '
                    'from strays as s full join '
                    '(select %s, greatest(%s)::float8 as spread, row(%s)::text as raw_key from %s as t '
                    'where exists (select from strays) and row(%s)::text in (select row(%s)::text from strays as s) offset 0) as t '
                    'on %s offset 0) as joined where bokashi_place is not null and is_changed',
                    twin.same_row, twin.masked_key, twin.outputs, twin.spreads, twin.raw_key, target_sql, twin.kept_rest, twin.sent_rest,
                    twin.same_key
                ),
                target_sql
            ) into found_flaws using most;
            masked := masked || coalesce(found_flaws, '[]');
        end loop;
    end;

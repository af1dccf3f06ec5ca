    -- Rows are compared only with each other here, which tells nothing of the stored ones.
    for field in
        select case when indexprs is null then used.plain else used.columns end as columns, indexed.parts,
            coalesce(pg_get_expr(indpred, indrelid), 'true') as applies
        from pg_index,
        lateral (
            select array_agg(attname::text order by attnum) as columns, bool_or(attidentity = 'a') as is_fixed,
                array_agg(attname::text) filter (where attnum = any((indkey::int2[])[:indnkeyatts - 1])) as plain
            from pg_attribute where attrelid = target and (
                attnum = any((indkey::int2[])[:indnkeyatts - 1]) or (indexprs is not null or indpred is not null) and attnum in (
                    select refobjsubid from pg_depend where (classid, objid, refobjid) = ('pg_class'::regclass, indexrelid, indrelid)
                )
            )
        ) as used,
        lateral (
            select array_agg(format('(%s)%s', pg_get_indexdef(indexrelid, at, false), ' collate ' || nullif(indcollation[at - 1], 0)::regcollation)) as parts
            from generate_series(1, indnkeyatts) as at
        ) as indexed
        where indrelid = target and indisunique and used.columns <@ names
            and (key_names = '{}' or not (used.is_fixed or coalesce(key_names <@ used.plain, false)))
    loop
        part_names := (select string_agg('part' || it, ', ') from generate_series(1, cardinality(field.parts)) as it);
        unique_rows := format(
            '(select bokashi_place as place, %s as identity, indexed.* from %s, lateral (select %s from (select %s) as cells where %s) as indexed(%s)) as s '
            'where num_nulls(%6$s) = 0',
            identity, source, array_to_string(field.parts, ', '), array_to_string(aliased, ', '), field.applies, part_names
        );
        begin
            execute format(
                'select jsonb_agg(jsonb_build_object(''kind'', ''repeat'', ''row'', place, ''first'', first, ''columns'', $1)) from '
                '(select * from (select place, first_value(place) over w as first, identity <> first_value(identity) over w as differs '
                'from %1$s and (%2$s) in (select %2$s from %1$s group by %2$s having count(*) > 1) '
                'window w as (partition by %2$s order by place)) as repeats where differs order by place limit $2) as bad',
                unique_rows, part_names
            ) into found_flaws using field.columns, most;
            flaws := flaws || coalesce(found_flaws, '[]');
        exception when data_exception or syntax_error_or_access_rule_violation then
            -- The index is of a kind that cannot be tried here, so it judges the rows itself when they are written.
            null;
        end;
    end loop;

{#-
  dbt drops a relation that it has replaced, and every view on it. The post-hook hands those views to the new one
  instead. A view model that does not fit the new one stays on the old, which is set aside, until its own turn comes.
-#}

{#- The name that bokashi knows as left behind by a build, with the relation's OID. -#}
{% macro pg_is_set_aside(class) -%}
  ({{ class }}.relname ~ ('__dbt_backup_' || {{ class }}.oid || '$')
    and split_part(obj_description({{ class }}.reltype, 'pg_type'), chr(10), 1) = {{ bokashi.literal(bokashi.pg_built_mark()) }})
{%- endmacro %}

{#- The OIDs of the views that read the relation themselves. -#}
{% macro pg_readers(oid) -%}
  select ev_class from pg_rewrite where ev_type = '1' and ev_class <> {{ oid }} and oid = any(array(
    select objid from pg_depend where (classid, refclassid, refobjid) = ('pg_rewrite'::regclass, 'pg_class'::regclass, {{ oid }})
  ))
{%- endmacro %}

{#- The same, as `c` in the schema `n`. -#}
{% macro pg_direct_views(oid) -%}
  pg_class c join pg_namespace n on n.oid = c.relnamespace where c.oid = any(array({{ bokashi.pg_readers(oid) }}))
{%- endmacro %}

{#- The project's views and materialized views, by lower-case schema and name. -#}
{% macro pg_view_models() %}
  {% set memory = bokashi.memory() %}
  {% if 'view_models' not in memory %}
    {% set models = {} %}
    {% for node in graph.nodes.values() if node.resource_type == 'model' and node.config.materialized in ['view', 'materialized_view'] %}
      {% do models.update({(node.schema ~ '.' ~ node.alias) | lower: node}) %}
    {% endfor %}
    {% do memory.update({'view_models': models}) %}
  {% endif %}
  {{ return(memory.view_models) }}
{% endmacro %}

{#- Those of the views, each a schema and a name, that this run builds. `dbt retry` does not say which those are. -#}
{% macro pg_selected(views) %}
  {% set models, selected = bokashi.pg_view_models(), [] %}
  {% for name in views | map('join', '.') if name | lower in models %}
    {% do selected.append(name) if not selected_resources or models[name | lower].unique_id in selected_resources %}
  {% endfor %}
  {{ return(selected) }}
{% endmacro %}

{% macro pg_may_drop_views(name) %}{{ return(name in bokashi.texts(var('bokashi_drop_views', []))) }}{% endmacro %}

{% macro pg_way_out(name) %}
  {{ return('Nothing was changed. Select those that are models too, with a `+` after its name. Drop the others,'
    ~ ' or pass --vars "{bokashi_drop_views: [' ~ name ~ ']}".') }}
{% endmacro %}

{#- The `retagged` columns are now more personal than the views on the old relation were masked for. -#}
{% macro pg_hand_over_views(build) %}
  {% set _, schema, name = bokashi.address(this) %}
  {% set body %}
    declare
      earlier regclass := {{ build.old.oid }};
      latest regclass := {{ bokashi.pg_oid(schema, name) }};
      own_name name := {{ bokashi.literal(name) }};
      set_aside name := (select relname from pg_class where oid = earlier);
      selected text[] := array(select json_array_elements_text({{ bokashi.literal(tojson(bokashi.pg_selected(build.views))) }}));
      views oid[]; sealed oid[]; others oid[]; fixed oid[]; definitions text[]; stuck text[] := '{}'; statement text;
    begin
      select array_agg(c.oid), array_agg(c.oid) filter (where nspname || '.' || relname <> all(selected)),
        array_agg(c.oid) filter (where relkind <> 'v' or not (pg_has_role(relowner, 'usage')
          and has_schema_privilege(n.oid, 'usage') and has_schema_privilege(n.oid, 'create')))
      into views, others, fixed
      from {{ bokashi.pg_direct_views('earlier') }} and (nspname, relname) <> ({{ bokashi.literal(bokashi.pg_view_schema(schema)) }}, own_name);
      if earlier = latest or views is null then
        return;
      elsif exists (select from pg_attribute where attrelid = latest and {{ bokashi.literal(tojson(build.retagged)) }}::jsonb ? attname) then
        if others is null then return; end if;
        raise exception 'bokashi: a column of % has become personal, and these views would show it: %', latest,
          array_to_string(others::regclass[], ', ') using hint = {{ bokashi.literal(bokashi.pg_way_out(model.name)) }};
      elsif others && fixed then
        {{ bokashi.pg_refill() }}
        stuck := array(select it::regclass::text from unnest(others) as it where it = any(fixed));
      else
        -- A view's text names what it reads, so the old relation gets its name back for a moment.
        execute format('alter table %s rename to %I', latest, 'bokashi__dbt_tmp_' || latest::oid);
        execute format('alter table %s rename to %I', earlier, own_name);
        select array_agg(oid), array_agg(format('create or replace view %s %s as %s', oid::regclass,
          'with (' || array_to_string(reloptions, ', ') || ')', pg_get_viewdef(oid)))
        into views, definitions from pg_class where oid = any(views) and oid <> all(coalesce(fixed, '{}'));
        execute format('alter table %s rename to %I', earlier, set_aside);
        execute format('alter table %s rename to %I', latest, own_name);
        -- A masked view whose filter looks rows up here stays as `apply` would have it.
        sealed := array(select c.oid from pg_class c join pg_rewrite r on r.ev_class = c.oid and r.ev_type = '1'
          where c.oid = any(views) and strpos(obj_description(c.oid, 'pg_class'), 'seal: ' || {{ bokashi.pg_view_digest() }}) > 0);
        for i in 1 .. coalesce(cardinality(views), 0) loop
          begin
            execute definitions[i];
            for statement in
              select format('comment on view %s is %L', c.oid::regclass,
                regexp_replace(obj_description(c.oid, 'pg_class'), '^seal: .*$', 'seal: ' || {{ bokashi.pg_view_digest() }}, 'n'))
              from pg_class c join pg_rewrite r on r.ev_class = c.oid and r.ev_type = '1' where c.oid = views[i] and c.oid = any(sealed)
            loop
              execute statement;
            end loop;
          exception when syntax_error_or_access_rule_violation then
            if views[i] = any(others) then stuck := stuck || views[i]::regclass::text; end if;
          end;
        end loop;
      end if;
      if stuck <> '{}' then
        raise exception 'bokashi: these views do not fit the new %, and would be dropped: %', latest,
          array_to_string(stuck, ', ') using hint = {{ bokashi.literal(bokashi.pg_way_out(model.name)) }};
      end if;
    end
  {% endset %}
  {% do bokashi.run('do ' ~ bokashi.literal(body)) %}
{% endmacro %}

{#-
  Only its owner can point a view elsewhere. For others' views, `earlier` stays, and takes all that `latest` has.
  It leaves the block if it could.
-#}
{% macro pg_refill() %}
  if exists (
    select from pg_class e, pg_class l
    where (e.oid, l.oid) = (earlier, latest) and e.relkind in ('r', 'v') and (e.relkind, e.relpersistence) = (l.relkind, l.relpersistence)
      and not (e.relrowsecurity or l.relrowsecurity)
  ) and not exists (
    select from pg_trigger where tgrelid in (earlier, latest) and not tgisinternal
  ) and not exists (
    select row_number() over (order by attnum), attname, atttypid, atttypmod, attcollation
    from pg_attribute where attrelid = earlier and attnum > 0 and not attisdropped
    except
    select row_number() over (order by attnum), attname, atttypid, atttypmod, attcollation
    from pg_attribute where attrelid = latest and attnum > 0 and not attisdropped
  ) then
    definitions := array(
      select format('create or replace view %s %s as %s', earlier, 'with (' || array_to_string(reloptions, ', ') || ')', pg_get_viewdef(oid))
      from pg_class where oid = latest and relkind = 'v'
    ) || array(
      select format('alter table %s drop constraint if exists %I cascade', earlier, conname)
      from pg_constraint where conrelid = earlier order by contype = 'n'
    ) || array(
      select format('drop index if exists %s', indexrelid::regclass) from pg_index where indrelid = earlier
    ) || array(
      select format('alter table %s alter %I drop not null', earlier, attname)
      from pg_attribute where attrelid = earlier and attnum > 0 and attnotnull
    ) || array(
      select format('alter table %s add if not exists %I %s %s', earlier, attname, format_type(atttypid, atttypmod),
        'collate ' || nullif(attcollation, 0)::regcollation)
      from pg_attribute join pg_class c on c.oid = attrelid
      where attrelid = latest and attnum > 0 and not attisdropped and relkind = 'r' order by attnum
    ) || array(
      select format('truncate %1$s; insert into %1$s select * from %2$s', earlier, latest) from pg_class where oid = latest and relkind = 'r'
    ) || array(
      select format('revoke all on %s from %s cascade', earlier, case when grantee = 0 then 'public' else grantee::regrole::text end)
      from pg_class cross join aclexplode(relacl) where oid = earlier and grantee <> relowner
    ) || array(
      select format('drop %s %s; alter table %s rename to %I', case relkind when 'v' then 'view' else 'table' end, latest, earlier, own_name)
      from pg_class where oid = latest
    -- From here on, the name is that of the earlier one.
    ) || array(
      select format('alter table %s alter %I set not null', latest, attname)
      from pg_attribute where attrelid = latest and attnum > 0 and attnotnull
    ) || array(
      select format('alter table %s add constraint %I %s', latest, conname, pg_get_constraintdef(oid))
      from pg_constraint where conrelid = latest and contype <> 'n' order by contype = 'f'
    ) || array(
      select pg_get_indexdef(indexrelid) from pg_index
      where indrelid = latest and indexrelid not in (select conindid from pg_constraint where conrelid = latest)
    ) || array(
      select format('grant %s on %s to %s', privilege_type, latest, case when grantee = 0 then 'public' else grantee::regrole::text end)
      from pg_class cross join aclexplode(relacl) where oid = latest and grantee <> relowner
    ) || array(
      select format('comment on %s %s is %L', case relkind when 'v' then 'view' else 'table' end, latest, obj_description(oid, 'pg_class'))
      from pg_class where oid = latest
    ) || array(
      select format('comment on column %s.%I is %L', latest, attname, col_description(latest, attnum))
      from pg_attribute where attrelid = latest and attnum > 0 and not attisdropped
    );
    foreach statement in array definitions loop execute statement; end loop;
    return;
  end if;
{% endmacro %}

{#- A block that drops the relation, or sets it aside if views still read it. `unless` is a condition on `replaced`. -#}
{% macro pg_releasing(oid, unless='false', cascades=false) %}
  declare replaced pg_class; holder text;
  begin
    select * into replaced from pg_class where oid = {{ oid }};
    if not found or {{ unless }} then
      null;
    elsif {{ cascades }} or not exists ({{ bokashi.pg_readers('replaced.oid') }}) then
      execute format('drop %s %s cascade', case replaced.relkind when 'v' then 'view' when 'm' then 'materialized view' else 'table' end,
        replaced.oid::regclass);
    elsif replaced.relname !~ ('__dbt_backup_' || replaced.oid || '$') then
      execute format('alter table %s rename to %I', replaced.oid::regclass, left(split_part(replaced.relname, '__dbt_', 1), 12) || '__dbt_backup_' || replaced.oid);
      for holder in
        select distinct case when acl.grantee = 0 then 'public' else acl.grantee::regrole::text end
        from (select replaced.relacl union all select attacl from pg_attribute where attrelid = replaced.oid) as lists(list)
        cross join aclexplode(case when cardinality(list) > 0 then list end) as acl where acl.grantee <> replaced.relowner
      loop
        execute format('revoke all on %s from %s cascade', replaced.oid::regclass, holder);
      end loop;
    end if;
  end
{% endmacro %}

{#- dbt forgets the views on what it drops, and would then fail to replace them. -#}
{% macro pg_remind_dbt_of(views) %}
  {% set models = bokashi.pg_view_models() %}
  {% for name in views | map('join', '.') | map('lower') if name in models and models[name].config.materialized == 'view' %}
    {% set node = models[name] %}
    {% do adapter.cache_added(api.Relation.create(node.database, node.schema, node.alias, 'view'))
      if not adapter.get_relation(node.database, node.schema, node.alias) %}
  {% endfor %}
{% endmacro %}

{#- Those that read a relation that was set aside, each as its schema and name. -#}
{% macro pg_views_left_behind(auto_begin) %}
  {{ return(bokashi.pg_json('array(select array[v.nspname, v.relname] from pg_class old cross join lateral (select nspname, relname from '
    ~ bokashi.pg_direct_views('old.oid') ~ ') as v where ' ~ bokashi.pg_is_set_aside('old') ~ ')', auto_begin)) }}
{% endmacro %}

{#- Drops what was set aside and is read no more. -#}
{% macro pg_sweep() %}
  {% set body %}
    declare unread oid;
    begin
      loop
        select old.oid into unread from pg_class old
        where {{ bokashi.pg_is_set_aside('old') }} and pg_has_role(relowner, 'usage')
          and not exists ({{ bokashi.pg_readers('old.oid') }});
        exit when not found;
        {{ bokashi.pg_releasing('unread') }};
      end loop;
    end
  {% endset %}
  {% do adapter.add_query('do ' ~ bokashi.literal(body), auto_begin=false) %}
{% endmacro %}

{#- dbt retypes a column by dropping it, with the views that read it. Only models of this run may go that way. -#}
{% macro pg_require_no_views_on(relation, column) %}
  {% set _, schema, name = bokashi.address(relation) %}
  {% set build = bokashi.memory().builds.get(schema ~ '.' ~ name) %}
  {% if not build or bokashi.pg_may_drop_views(build.name) %}{{ return(none) }}{% endif %}
  {% set sql %}array(
    select distinct array[d.nspname, d.relname] from pg_attribute a
    join pg_depend on (classid, refobjid, refobjsubid) = ('pg_rewrite'::regclass, attrelid, attnum)
    join pg_rewrite reader on reader.oid = objid
    cross join lateral ({{ bokashi.pg_dependents('reader.ev_class', 100) }}) as d
    where (attrelid, attname) = ({{ bokashi.pg_oid(schema, name) }}, {{ bokashi.literal(column) }})
  ){% endset %}
  {% set views = bokashi.pg_json(sql) %}
  {% set selected, lost = bokashi.pg_selected(views) + [schema ~ '.' ~ name], [] %}
  {% for it in selected[:] %}{% do selected.append(bokashi.pg_view_schema(it.split('.')[0]) ~ '.' ~ it.split('.', 1)[1]) %}{% endfor %}
  {% for view in views | map('join', '.') if view not in selected %}{% do lost.append(view) %}{% endfor %}
  {% do bokashi.stop('dbt must widen the column ' ~ column ~ ' of ' ~ schema ~ '.' ~ name ~ ', and would drop these views: '
    ~ lost | join(', ') ~ '. ' ~ bokashi.pg_way_out(build.name)) if lost %}
{% endmacro %}

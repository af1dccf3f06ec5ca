{#-
  Readers lock a view and then its table, and dbt does the reverse, which would deadlock. So wherever dbt needs a
  relation to itself, all the locks are first taken together, and given up again if a reader is in the way.
  The overrides at the end take effect through the project's `dispatch`.
-#}

{#- With the relation, it locks its `masked` view, the `views` that read it themselves, or `all` that are built on it. -#}
{% macro pg_locking(relation, reach, then='null') %}
  {% set _, schema, name = bokashi.address(relation) %}
  {% set body %}
    declare
      usual text := current_setting('lock_timeout');
      patience float := extract(epoch from current_setting('deadlock_timeout')::interval) * 1000;
      deadline timestamptz := clock_timestamp() + {{ var('bokashi_lock_timeout', 60) | int }} * interval '1 second';
      attempt integer := 0;
      round integer;
      is_patient boolean;
      started timestamptz;
      own_oid oid;
      item record;
    begin
      loop
        -- Readers who hold one view and ask for another get in the way of a lock that is waited for.
        -- So most attempts only look for a moment when all are free.
        is_patient := attempt % 20 = 0;
        round := attempt / 20 + 1;
        attempt := attempt + 1;
        begin
          -- While it holds nothing, it can wait for a slow reader.
          perform set_config('lock_timeout', case when is_patient then least(round * 200, 5000) else 1 end::text, true);
          started := null;
          own_oid := {{ bokashi.pg_oid(schema, name) }};
          for item in
            {% if reach == 'all' %}
            select * from ({{ bokashi.pg_dependents('own_oid', 100) }}) as d where is_own
            {% else %}
            select nspname, relname, relowner from pg_class c join pg_namespace n on n.oid = c.relnamespace
            where c.oid = any(own_oid || array({{ bokashi.pg_readers('own_oid') }}))
              and pg_has_role(relowner, 'usage') and has_schema_privilege(n.oid, 'usage')
              and (c.oid = own_oid or ({{ reach == 'views' }} and relkind = 'v')
                or (nspname, relname) = ({{ bokashi.literal(bokashi.pg_view_schema(schema)) }}, {{ bokashi.literal(name) }}))
            order by c.oid = own_oid, c.oid desc
            {% endif %}
          loop
            -- LOCK would also lock all that a view reads. This changes nothing, and locks only the relation.
            execute format('alter table %I.%I owner to %I', item.nspname, item.relname, pg_get_userbyid(item.relowner));
            started := coalesce(started, clock_timestamp());
            -- It must give way before a reader that waits for it suspects a deadlock.
            perform set_config('lock_timeout', greatest(1, least(round * 0.1, 0.7) * patience * is_patient::integer
              - extract(epoch from clock_timestamp() - started) * 1000)::integer::text, true);
          end loop;
          {{ then }};
          exit;
        exception when lock_not_available or deadlock_detected or undefined_table then
          if clock_timestamp() > deadline then
            raise exception 'bokashi: other sessions have kept locks on %.% for too long',
              {{ bokashi.literal(schema) }}, {{ bokashi.literal(name) }}
              using hint = 'Let their transactions end, or raise the variable bokashi_lock_timeout.';
          end if;
          perform pg_sleep(random() * least(round * 0.005, 0.05));
        end;
      end loop;
      perform set_config('lock_timeout', usual, true);
    end
  {% endset %}
  {{ return('do ' ~ bokashi.literal(body)) }}
{% endmacro %}

{#- What the pre-hook noted of the node that builds this relation, or that gave it this name. -#}
{% macro pg_build_of(relation) %}
  {{ return(bokashi.memory().builds.get(bokashi.address(relation)[1:] | join('.')) or {}) }}
{% endmacro %}

{% macro pg_lock(relation, reach='masked') %}
  {% if adapter.type() == 'postgres' and (reach == 'all' or not bokashi.pg_build_of(relation).is_locked) %}
    {% do bokashi.run(bokashi.pg_locking(relation, reach)) %}
  {% endif %}
{% endmacro %}

{% macro postgres__rename_relation(from_relation, to_relation) %}
  {% if adapter.type() != 'postgres' or from_relation.identifier.endswith('__dbt_tmp') %}
    {{ return(dbt.default__rename_relation(from_relation, to_relation)) }}
  {% endif %}
  {% set build, name = bokashi.pg_build_of(from_relation), adapter.quote_as_configured(to_relation.identifier, 'identifier') %}
  {% set renaming = 'execute ' ~ bokashi.literal('alter table ' ~ from_relation.render() ~ ' rename to ' ~ name) %}
  {% do bokashi.run(bokashi.pg_locking(from_relation, 'views' if build else 'masked', renaming)) %}
  {% if build.old and not build.is_done %}
    {% set backup = bokashi.address(to_relation)[1:] | join('.') %}
    {% do build.update({'is_locked': true, 'backup': to_relation.identifier}) %}
    {% do bokashi.memory().builds.update({backup: build}) %}
  {% endif %}
{% endmacro %}

{% macro postgres__drop_relation(relation) %}
  {% if adapter.type() != 'postgres' or not relation.schema %}{{ return(dbt.default__drop_relation(relation)) }}{% endif %}
  {% set build = bokashi.pg_build_of(relation) %}
  {% if build.keeps_views and (build.backup == relation.identifier or not build.is_done) %}
    {% do build.update({'is_locked': false}) %}
    {% do adapter.execute(bokashi.pg_locking(relation, 'views', bokashi.pg_releasing(build.old.oid))) if not build.is_done %}
    {% do bokashi.pg_remind_dbt_of(build.views) if build.views %}
  {% else %}
    {% do adapter.execute(bokashi.pg_locking(relation, 'all', 'execute ' ~ bokashi.literal(dbt.get_drop_sql(relation)))) %}
  {% endif %}
{% endmacro %}

{% macro postgres__alter_column_type(relation, column_name, new_column_type) %}
  {% do bokashi.pg_require_no_views_on(relation, column_name) if adapter.type() == 'postgres' %}
  {% do bokashi.pg_lock(relation, 'all') %}
  {{ return(dbt.default__alter_column_type(relation, column_name, new_column_type)) }}
{% endmacro %}

{% macro postgres__alter_relation_add_remove_columns(relation, add_columns, remove_columns) %}
  {% do bokashi.pg_lock(relation) %}
  {% do bokashi.pg_drop_masked_view(relation) if remove_columns and adapter.type() == 'postgres' %}
  {{ return(dbt.default__alter_relation_add_remove_columns(relation, add_columns, remove_columns)) }}
{% endmacro %}

{% macro postgres__create_columns(relation, columns) %}
  {% do bokashi.pg_lock(relation) if columns %}
  {{ return(dbt.default__create_columns(relation, columns)) }}
{% endmacro %}

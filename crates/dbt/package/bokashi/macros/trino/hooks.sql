{#-
  On Trino only `bokashi apply` changes masks. Its rules name each table, and close one that is new or has other columns.
  So the hooks need only keep other data from coming under a known name, and record the classes that they built.
-#}

{#- What is in force in this catalog. The rules show it to dbt's user as a mask on a cell that is otherwise NULL. -#}
{% macro tr_briefing() %}
  {% set is_visible = bokashi.rows("select 1 as found from system.information_schema.tables where table_schema = 'jdbc' and table_name = 'types'") %}
  {#- After a letter, dbt takes it for nothing but text. -#}
  {% set query = "select 'x' || local_type_name as briefing from system.jdbc.types where type_name = 'bigint' and local_type_name is not null" %}
  {% for row in (bokashi.rows(query) if is_visible else []) %}
    {% for it in fromjson(row.briefing[1:], {}).values() if it.catalog == this.database | lower %}
      {{ return({'hook_config': bokashi.hook_config([it.comment]), 'columns': it.columns}) }}
    {% endfor %}
  {% endfor %}
  {{ return({}) }}
{% endmacro %}

{% macro trino__before_build() %}
  {% do bokashi.guard() %}
  {% set briefing = bokashi.tr_briefing() %}
  {% set hook_config = briefing.get('hook_config') %}
  {% if not hook_config and var('bokashi_ungoverned', false) %}{{ return(none) }}{% endif %}
  {% set own = bokashi.standing(hook_config) %}
  {% if not hook_config or this.schema | lower not in hook_config.schemas %}
    {% do bokashi.stop('nothing would mask ' ~ this ~ ', which may hold personal data. In the policy, give dbt\'s user `create` for'
      ~ ' its schema, and run `bokashi apply`; or set the variable bokashi_ungoverned for a catalog that needs no masks.')
      if bokashi.has_secrets(own) %}
    {% if not hook_config %}{{ return(none) }}{% endif %}
  {% endif %}
  {% do bokashi.require_fitting_settings(hook_config) %}
  {% do bokashi.require_applied(hook_config, 'on Trino') %}
  {% do bokashi.hold('a materialized view takes no comment, in which the hooks record its classes. Make it a table')
    if config.get('materialized') == 'materialized_view' and bokashi.has_secrets(own) %}
  {% set earlier = bokashi.trino__stored_classes(this) if bokashi.keeps_rows() else {} %}
  {% set build = {'origins': bokashi.require_fitting_rows(own, earlier), 'columns': briefing.columns} %}
  {% do bokashi.memory().builds.update({model.unique_id: build}) %}
{% endmacro %}

{% macro trino__after_build() %}
  {% set build, kind = bokashi.memory().builds.get(model.unique_id), config.get('materialized') %}
  {% if not build or kind == 'materialized_view' %}{{ return(none) }}{% endif %}
  {% set parts, names, labels, lines = bokashi.address(this) | map('lower') | list, [], {}, [] %}
  {% for column in adapter.get_columns_in_relation(this) %}{% do names.append(column.name | lower) %}{% endfor %}
  {% for name, label in bokashi.classes(bokashi.memory().frozen.nodes[model.unique_id], names).items() if label != 'clear' %}
    {% do labels.update({name: label}) %}
  {% endfor %}
  {% set old = bokashi.tr_comment(this) %}
  {% for line in old.split('\n') if old and not line.startswith(('bokashi classes: ', 'bokashi origins: ')) %}{% do lines.append(line) %}{% endfor %}
  {% do lines.append('bokashi classes: ' ~ tojson(labels, sort_keys=true)) if labels %}
  {% do lines.append('bokashi origins: ' ~ tojson(build.origins, sort_keys=true)) if build.origins %}
  {% do bokashi.run('comment on ' ~ ('view ' if kind == 'view' else 'table ') ~ bokashi.quoted(parts) ~ ' is '
    ~ bokashi.tr_literal(lines | join('\n'))) if lines | join('\n') != old %}
  {% do log('bokashi: ' ~ this ~ ' is new or has other columns, so it is closed below tier raw until the next `bokashi apply`.', info=true)
    if build.columns.get(parts[1:] | join('.'), []) | map('lower') | sort != names | sort %}
  {% do bokashi.memory().up_to_date.update({model.unique_id: true}) %}
{% endmacro %}

{% macro tr_literal(text) %}{{ return("'" ~ text | replace("'", "''") ~ "'") }}{% endmacro %}

{% macro tr_comment(relation) %}
  {% set catalog, schema, name = bokashi.address(relation) | map('lower') %}
  {% set rows = bokashi.rows("select 'x' || coalesce(comment, '') as comment from system.metadata.table_comments where catalog_name = "
    ~ bokashi.tr_literal(catalog) ~ ' and schema_name = ' ~ bokashi.tr_literal(schema) ~ ' and table_name = ' ~ bokashi.tr_literal(name)) %}
  {{ return(rows[0].comment[1:] if rows else '') }}
{% endmacro %}

{% macro trino__stored_classes(relation, hook_config=none, labels=none) %}
  {{ return(bokashi.marked(bokashi.tr_comment(relation), 'bokashi classes: ')) }}
{% endmacro %}

{% macro trino__stored_origins(relation) %}{{ return(bokashi.marked(bokashi.tr_comment(relation), 'bokashi origins: ')) }}{% endmacro %}

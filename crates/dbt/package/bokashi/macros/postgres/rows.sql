{#- The row filter of this relation's masked view. -#}

{#- Those of this relation's masked view. It has none if every reader gets all rows. -#}
{% macro pg_filters(hook_config) %}
  {% set filters = bokashi.row_filters(hook_config, *bokashi.address(this)[1:]) %}
  {{ return(filters if filters | reject('equalto', 'all') | list or bokashi.pg_borrowers(hook_config) else {}) }}
{% endmacro %}

{#- The carriers whose holders may query this relation's masked view, and get rows only while they are elevated. -#}
{% macro pg_borrowers(hook_config) %}
  {% set found = [] %}
  {% for carrier, patterns in hook_config.get('borrowed', {}).items() %}
    {% for it in patterns if bokashi.matches(it, *bokashi.address(this)[1:]) %}{% do found.append(carrier) %}{% endfor %}
  {% endfor %}
  {{ return(found) }}
{% endmacro %}

{#- None if the table lacks one of its columns. -#}
{% macro pg_condition(text, table, hook_config) %}
  {% set condition, names, pieces = hook_config.conditions[text], bokashi.condition_columns(text, table.columns, hook_config), [] %}
  {% if names is none %}{{ return(none) }}{% endif %}
  {% for piece in condition.sql.split('\x01') %}{% do pieces.append(names[piece | int] if loop.index is even else piece) %}{% endfor %}
  {{ return(pieces | join) }}
{% endmacro %}

{% macro pg_where(filters, table, hook_config) %}
  {% set branches = [] %}
  {% for text, carriers in filters.items() %}
    {% set sql = 'true' if text == 'all' else bokashi.pg_condition(text, table, hook_config) %}
    {% do bokashi.hold('it lacks a column of the condition `' ~ text ~ '`. Add that, or give it an entry of its own'
      ~ ' under `rows` and run `bokashi apply`') if not sql %}
    {% do branches.append('(select ' ~ bokashi.pg_holds_any(carriers, hook_config) ~ ') and ' ~ sql) %}
  {% endfor %}
  {{ return('\nwhere (' ~ branches | join('\nor ') ~ ') is true' if branches else '') }}
{% endmacro %}

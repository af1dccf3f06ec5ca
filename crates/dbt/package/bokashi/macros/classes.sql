{#-
  A column's class is `clear`, a label of the policy, or `hidden:CHECKSUM:EARLIER`. The last says under which code
  rows were written that the package could not vouch for, and which class the rows before them had.
-#}

{#- Whether the relation still has rows that earlier code wrote. -#}
{% macro keeps_rows() %}
  {% set kind = config.get('materialized') %}
  {#- dbt only refreshes a materialized view or a dynamic table, whose query then stays as it was. -#}
  {{ return(not (kind in ['table', 'view', 'seed'] or (kind != 'snapshot' and should_full_refresh()))) }}
{% endmacro %}

{#- By column. `earlier` has the classes of the rows that stay, whose masks are never weakened here. -#}
{% macro classes(standing, names, earlier) %}
  {% set classes, unknown, held = {}, [], [] %}
  {% set earlier = {} if model.name in bokashi.texts(var('bokashi_release', [])) else earlier %}
  {% for name in names %}
    {% set old = earlier.get(name) or 'clear' %}
    {% set under, was = old.split(':', 2)[1:] if old.startswith('hidden:') else ['', old] %}
    {% set is_same_code = under in ['', standing.checksum] and under != 'several' %}
    {% set new = standing.columns.get(name | lower) %}
    {% if standing.doubt %}
      {% set new = 'hidden:' ~ (standing.checksum if is_same_code else 'several') ~ ':' ~ was %}
    {% elif not new %}
      {% set new = 'derived' %}
      {% do unknown.append(name) %}
    {% elif new != 'derived' and not (is_same_code and was in ['clear', new]) %}
      {% set new = 'hidden:' ~ under ~ ':' ~ was %}
      {% do held.append(name) %}
    {% endif %}
    {% do classes.update({name: new}) %}
  {% endfor %}
  {{ return({'by_column': classes, 'unknown': unknown, 'held': held}) }}
{% endmacro %}

{% macro explain_classes(standing, classes) %}
  {% if standing.doubt %}
    {% do bokashi.warn('every column of ' ~ this ~ ' is hidden below tier raw, because ' ~ standing.doubt
      ~ '. ' ~ standing.remedy ~ ', and rebuild it.') %}
  {% endif %}
  {% do bokashi.hiding(classes.unknown, 'the package does not know them. Run `dbt docs generate` and `bokashi dbt package`') %}
  {% set can_refresh = model.resource_type != 'snapshot' and config.get('full_refresh') is not false %}
  {% do bokashi.hiding(classes.held, 'its earlier rows may hold other data there. '
    ~ ('Run it with --full-refresh' if can_refresh else 'Tag them for what those rows hold') ~ '; or, if they do not, pass --vars "{bokashi_release: [' ~ model.name ~ ']}"') %}
{% endmacro %}

{% macro hiding(names, reason) %}
  {% do bokashi.warn(names | join(', ') ~ ' of ' ~ this ~ ': hidden below tier raw, because ' ~ reason ~ '.') if names %}
{% endmacro %}

{% macro has_secrets(standing) %}
  {{ return(true if standing.doubt or standing.columns.values() | reject('equalto', 'clear') | list else false) }}
{% endmacro %}

{#- A column's class is `clear` or a label of the policy. -#}

{#- Whether the relation will still have rows that earlier code wrote. -#}
{% macro keeps_rows() %}
  {% set kind = config.get('materialized') %}
  {#- dbt only refreshes a materialized view or a dynamic table, whose query then stays as it was. -#}
  {{ return(not (kind in ['table', 'view', 'seed'] or (kind != 'snapshot' and should_full_refresh()) or not load_relation(this))) }}
{% endmacro %}

{#- Those whose rows have `earlier` classes with other masks than they would get now. -#}
{% macro held_columns(own, earlier) %}
  {% set held = [] %}
  {% for name, old in earlier.items() %}
    {% set new = own.columns.get(name | lower, 'derived') %}
    {% do held.append(name) if new != 'derived' and old not in ['clear', '(as its tables)', new] %}
  {% endfor %}
  {{ return(held) }}
{% endmacro %}

{#- Stops the node if the rows that stay would be masked less. Gives the origins that it has after this build. -#}
{% macro require_fitting_rows(own, earlier) %}
  {% set keeps_rows = bokashi.keeps_rows() and model.name not in bokashi.texts(var('bokashi_release', [])) %}
  {% set stored = adapter.dispatch('stored_origins', 'bokashi')(this) if keeps_rows else {} %}
  {% set origins = bokashi.origins(own, stored) if own.origins else stored %}
  {% set held = (bokashi.held_columns(own, earlier) + bokashi.exposed_columns(own, origins)) | unique | list if keeps_rows %}
  {% if held %}
    {% set can_refresh = model.resource_type != 'snapshot' and config.get('full_refresh') is not false %}
    {% do bokashi.hold('its earlier rows may hold other data in ' ~ held | join(', ') ~ '. '
      ~ ('Run it with --full-refresh' if can_refresh else 'Tag them for what those rows hold')
      ~ '; or, if they do not, pass --vars "{bokashi_release: [' ~ model.name ~ ']}"') %}
  {% endif %}
  {{ return(origins) }}
{% endmacro %}

{#- By column. One that the package does not know is hidden, if it is new. `readable` were not hidden before. -#}
{% macro classes(own, names, readable=[]) %}
  {% set labels, classes, unknown = own.columns, {}, [] %}
  {% for name in names %}
    {% do classes.update({name: labels[name | lower] if name | lower in labels else 'derived'}) %}
    {% do unknown.append(name) if name | lower not in labels %}
  {% endfor %}
  {% set advice = 'the package does not know them. Run `bokashi dbt build`, or `bokashi dbt package` with `--place`' %}
  {% do bokashi.hiding(unknown | select('in', readable) | list, advice) %}
  {% do bokashi.warn(unknown | join(', ') ~ ' of ' ~ this ~ ': new, and hidden below tier raw, because ' ~ advice ~ '.') if unknown %}
  {{ return(classes) }}
{% endmacro %}

{#- Readers must not lose a column under a green build. -#}
{% macro hiding(names, reason) %}
  {% if names %}
    {% do adapter.dispatch('refuse', 'bokashi')(names | join(', ') ~ ' of ' ~ this ~ ' cannot be shown below tier raw, because ' ~ reason ~ '.') %}
  {% endif %}
{% endmacro %}

{% macro default__refuse(message) %}{% do bokashi.stop(message) %}{% endmacro %}

{% macro has_secrets(own) %}{{ return(own.columns.values() | reject('equalto', 'clear') | first is defined) }}{% endmacro %}

{#- Whether this node's parents hold what the package says. One that keeps rows, or was not selected, may not. -#}

{% macro require_parents(hook_config, memory) %}
  {% set pending, seen = model.get('depends_on', {}).get('nodes', []) | list, {} %}
  {% for id in pending if id in graph.nodes and id in memory.frozen.nodes and id not in seen and id not in memory.up_to_date %}
    {% set node = graph.nodes[id] %}
    {% do seen.update({id: true}) %}
    {% do pending.extend(node.depends_on.nodes or []) if node.config.materialized in ['ephemeral', 'view'] %}
    {% set relation = adapter.get_relation(node.database, node.schema, node.alias)
      if node.config.materialized != 'ephemeral' and node.database | lower == this.database | lower %}
    {% do bokashi.hold('its parent `' ~ node.name ~ '` holds rows that earlier code wrote. Build that first')
      if relation and bokashi.is_outdated(relation, memory.frozen.nodes[id], hook_config) %}
  {% endfor %}
  {% do memory.up_to_date.update(seen) %}
{% endmacro %}

{#- Whether its rows were written under a class that the package would not give them. -#}
{% macro is_outdated(relation, own, hook_config) %}
  {% set stored = adapter.dispatch('stored_classes', 'bokashi')(relation, hook_config, own.columns) %}
  {{ return(stored is none or bokashi.held_columns(own, stored)
    or (own.origins and bokashi.exposed_columns(own, adapter.dispatch('stored_origins', 'bokashi')(relation)))) }}
{% endmacro %}

{#- None for a view that still reads what a rebuild has replaced. -#}
{% macro default__stored_classes(relation, hook_config, labels) %}{{ return({}) }}{% endmacro %}

{% macro postgres__stored_classes(relation, hook_config, labels) %}
  {% set is_behind = relation.is_view and bokashi.address(relation)[1:] in bokashi.pg_views_left_behind(true) %}
  {{ return(none if is_behind else bokashi.pg_classes_of(relation, hook_config, labels)) }}
{% endmacro %}

{% macro snowflake__stored_classes(relation, hook_config, labels) %}
  {{ return(bokashi.sf_classes_of(bokashi.sf_columns(relation, hook_config)) if hook_config.masks_in_place else {}) }}
{% endmacro %}

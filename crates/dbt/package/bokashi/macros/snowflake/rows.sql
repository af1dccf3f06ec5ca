{#- Sets again the row access policy that `bokashi apply` made for this relation. Only `apply` creates policies. -#}

{#- Its `name` and `columns`, or none. -#}
{% macro sf_row_policy(hook_config) %}
  {% for schema, name, policy, columns in hook_config.get('row_policies', []) if [schema, name] == bokashi.address(this)[1:] | list %}
    {{ return({'name': policy, 'columns': columns}) }}
  {% endfor %}
  {{ return(none) }}
{% endmacro %}

{#- The roles that are held to some of its rows, where no policy holds them. -#}
{% macro sf_unheld_roles(hook_config) %}
  {% set _, schema, name = bokashi.address(this) %}
  {% set found = [] %}
  {% for role in hook_config.roles if not hook_config.is_copy and not bokashi.sf_row_policy(hook_config) %}
    {% set filters = bokashi.row_filters(hook_config, schema, name, role.name) %}
    {% do found.append(role.name) if filters and 'all' not in filters %}
  {% endfor %}
  {{ return(found) }}
{% endmacro %}

{#- It comes before the classes, since the guard hides a column from filtered roles only until it has one. -#}
{% macro sf_filter_rows(relation, hook_config) %}
  {% set policy, path, clauses, columns = bokashi.sf_row_policy(hook_config), bokashi.quoted(bokashi.address(relation)), [], [] %}
  {% do bokashi.sf_grant(relation, hook_config, is_masked=false) if bokashi.sf_unheld_roles(hook_config) %}
  {% if not policy %}{{ return(none) }}{% endif %}
  {% for row in bokashi.rows('select * from table(' ~ bokashi.quoted(bokashi.address(relation)[0]) ~ '.information_schema.policy_references(ref_entity_name => '
    ~ bokashi.literal(path) ~ ", ref_entity_domain => '" ~ ('view' if relation.is_view else 'table') ~ "'))") if row.policy_kind == 'ROW_ACCESS_POLICY' and not row.tag_name %}
    {% if [row.policy_db, row.policy_schema, row.policy_name] == hook_config.home + [policy.name] %}{{ return(none) }}{% endif %}
    {% do clauses.append('drop row access policy ' ~ bokashi.sf_home(hook_config, row.policy_name)) if [row.policy_db, row.policy_schema] == hook_config.home %}
  {% endfor %}
  {% for name in policy.columns %}{% do columns.append(bokashi.quoted(name)) %}{% endfor %}
  {% do clauses.append('add row access policy ' ~ bokashi.sf_home(hook_config, policy.name) ~ ' on (' ~ columns | join(', ') ~ ')') %}
  {% do bokashi.run('alter ' ~ bokashi.sf_kind(relation) ~ ' ' ~ path ~ ' ' ~ clauses | join(', ')) %}
{% endmacro %}

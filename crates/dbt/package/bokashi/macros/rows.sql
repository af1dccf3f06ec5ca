{#- The rows that each role reads of this relation, as `bokashi apply` works them out. -#}

{#- The carrier's condition or `all` on a relation, if it has an entry for that. -#}
{% macro row_rule(carrier, schema, name) %}
  {% for pattern, text in carrier.rules if bokashi.matches(pattern, schema, name) %}{{ return(text) }}{% endfor %}
  {{ return(none) }}
{% endmacro %}

{#- By condition, the carriers that give those rows of a relation. With `role`, only those that it holds. -#}
{% macro row_filters(hook_config, schema, name, role=none) %}
  {% set filters = {} %}
  {% for it in hook_config.get('rows', []) if (not role or role in it.holders) and bokashi.matches(it.reads, schema, name) %}
    {% set text = bokashi.row_rule(it, schema, name) or ('all' if it.is_own) %}
    {% do filters.setdefault(text, []).append(it.name) if text %}
  {% endfor %}
  {{ return(filters) }}
{% endmacro %}

{#- Stops the node if a role would read all its rows without an entry, though it is made from rows hidden from that role. -#}
{% macro require_row_rules(hook_config) %}
  {% set frozen, sources = bokashi.memory().frozen, [] %}
  {% set _, schema, name = bokashi.address(this) %}
  {% for id in bokashi.ancestry(frozen) %}
    {% set node = graph.nodes.get(id) or graph.sources[id] %}
    {% set parts = [node.schema, node.alias or node.identifier] %}
    {% do sources.extend([parts, parts | map('lower') | list, parts | map('upper') | list]) if node.relation_name and id != model.unique_id %}
    {% do sources.extend(frozen.nodes[id].get('outside', [])) %}
  {% endfor %}
  {% for role in hook_config.roles if 'all' in bokashi.row_filters(hook_config, schema, name, role.name) %}
    {% set held, said = [], [] %}
    {% for it in hook_config.rows if it.rules and role.name in it.holders %}
      {% do held.append(it) %}
      {% do said.append(bokashi.row_rule(it, schema, name)) if bokashi.matches(it.reads, schema, name) %}
    {% endfor %}
    {% for source in sources if held and 'all' not in said %}
      {% set rules = [] %}
      {% for it in held %}{% do rules.append(bokashi.row_rule(it, *source)) %}{% endfor %}
      {% if source in role.get('hidden', []) or (rules | reject('in', [none, 'all']) | list
        and 'all' not in bokashi.row_filters(hook_config, source[0], source[1], role.name)) %}
        {% do bokashi.hold('the role ' ~ role.name ~ ' would read all its rows, which may show what it must not see of '
          ~ source | join('.') ~ '. Give it a condition or `all` under that role\'s `rows`, and run `bokashi apply`') %}
      {% endif %}
    {% endfor %}
  {% endfor %}
{% endmacro %}

{#- The quoted names of those that the condition tests. None if one is missing. -#}
{% macro condition_columns(text, columns, hook_config) %}
  {% set names = [] %}
  {% for pattern in hook_config.conditions[text].columns %}
    {% set found = [] %}
    {% for it in columns if modules.re.fullmatch(pattern, it.name) %}{% do found.append(it.name) %}{% endfor %}
    {% if found | length != 1 %}{{ return(none) }}{% endif %}
    {% do names.append(bokashi.quoted(found[0])) %}
  {% endfor %}
  {{ return(names) }}
{% endmacro %}

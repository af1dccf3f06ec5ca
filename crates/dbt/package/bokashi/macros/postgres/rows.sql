{#- The rows that each role reads of this relation, as `bokashi apply` works them out. -#}

{#- The carrier's condition or `all` on a relation, if it has an entry for that. -#}
{% macro pg_row_rule(carrier, schema, name) %}
  {% for pattern, text in carrier.rules if bokashi.matches(pattern, schema, name) %}{{ return(text) }}{% endfor %}
  {{ return(none) }}
{% endmacro %}

{#- By condition, the carriers that give those rows of a relation. With `role`, only those that it holds. -#}
{% macro pg_row_filters(hook_config, schema, name, role=none) %}
  {% set filters = {} %}
  {% for it in hook_config.get('rows', []) if (not role or role in it.holders) and bokashi.matches(it.reads, schema, name) %}
    {% set text = bokashi.pg_row_rule(it, schema, name) or ('all' if it.is_own) %}
    {% do filters.setdefault(text, []).append(it.name) if text %}
  {% endfor %}
  {{ return(filters) }}
{% endmacro %}

{#- Those of this relation's masked view. It has none if every reader gets all rows. -#}
{% macro pg_filters(hook_config) %}
  {% set filters = bokashi.pg_row_filters(hook_config, *bokashi.address(this)[1:]) %}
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

{#- Stops the node if a role would read all its rows without an entry, though it is made from rows hidden from that role. -#}
{% macro pg_require_row_rules(hook_config) %}
  {% set frozen, sources = bokashi.memory().frozen, [] %}
  {% set _, schema, name = bokashi.address(this) %}
  {% for id in bokashi.ancestry(frozen) %}
    {% set node = graph.nodes.get(id) or graph.sources[id] %}
    {% set parts = [node.schema, node.alias or node.identifier] %}
    {% do sources.extend([parts, parts | map('lower') | list]) if node.relation_name and id != model.unique_id %}
    {% do sources.extend(frozen.nodes[id].get('outside', [])) %}
  {% endfor %}
  {% for role in hook_config.roles if 'all' in bokashi.pg_row_filters(hook_config, schema, name, role.name) %}
    {% set held, said = [], [] %}
    {% for it in hook_config.rows if it.rules and role.name in it.holders %}
      {% do held.append(it) %}
      {% do said.append(bokashi.pg_row_rule(it, schema, name)) if bokashi.matches(it.reads, schema, name) %}
    {% endfor %}
    {% for source in sources if held and 'all' not in said %}
      {% set rules = [] %}
      {% for it in held %}{% do rules.append(bokashi.pg_row_rule(it, *source)) %}{% endfor %}
      {% if source in role.get('hidden', []) or (rules | reject('in', [none, 'all']) | list
        and 'all' not in bokashi.pg_row_filters(hook_config, source[0], source[1], role.name)) %}
        {% do bokashi.hold('the role ' ~ role.name ~ ' would read all its rows, which may show what it must not see of '
          ~ source | join('.') ~ '. Give it a condition or `all` under that role\'s `rows`, and run `bokashi apply`') %}
      {% endif %}
    {% endfor %}
  {% endfor %}
{% endmacro %}

{#- None if the table lacks one of its columns. -#}
{% macro pg_condition(text, table, hook_config) %}
  {% set condition, names, pieces = hook_config.conditions[text], [], [] %}
  {% for pattern in condition.columns %}
    {% set found = [] %}
    {% for it in table.columns if modules.re.fullmatch(pattern, it.name) %}{% do found.append(it.name) %}{% endfor %}
    {% if found | length != 1 %}{{ return(none) }}{% endif %}
    {% do names.append(bokashi.quoted(found[0])) %}
  {% endfor %}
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

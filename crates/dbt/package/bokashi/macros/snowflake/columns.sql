{#- Sets on each column the masking policy and the class that `bokashi apply` would. Only `apply` creates policies. -#}

{% macro sf_home(hook_config, name=none) %}
  {{ return(bokashi.quoted(hook_config.home + ([name] if name else []))) }}
{% endmacro %}

{#- As GRANT and ALTER name the relation's kind. -#}
{% macro sf_kind(relation) %}
  {% set kind = (relation.type | string).replace('_', ' ') %}
  {{ return('iceberg table' if kind == 'table' and (relation.table_format or '') | upper == 'ICEBERG' else kind) }}
{% endmacro %}

{#- Each with its `name`, `type`, `family`, `policy` and `class`. All text has one type, since dbt widens it at will. -#}
{% macro sf_columns(relation, hook_config) %}
  {% set database, path = bokashi.address(relation)[0], bokashi.quoted(bokashi.address(relation)) %}
  {% set classes, columns = {}, [] %}
  {% for row in bokashi.rows('select * from table(' ~ bokashi.quoted(database) ~ '.information_schema.tag_references_all_columns('
    ~ bokashi.literal(path) ~ ", 'table'))") %}
    {% do classes.update({row.column_name: row.tag_value})
      if [row.tag_database, row.tag_schema, row.tag_name, row.level] == hook_config.home + ['BOKASHI_CLASS', 'COLUMN'] %}
  {% endfor %}
  {% for row in bokashi.rows('describe ' ~ ('view ' if relation.is_view else 'table ') ~ path) %}
    {% set type = row.type.split(' COLLATE ')[0] %}
    {% set family, _, sizes = type.partition('(') %}
    {% do columns.append({
      'name': row.name,
      'type': 'VARCHAR(16777216)' if family == 'VARCHAR' else type,
      'family': family if row.kind == 'COLUMN' and not modules.re.search('[A-Za-z]', sizes) else none,
      'policy': (row.get('policy name') or '').split('.') | last | trim('"'),
      'class': classes.get(row.name),
    }) %}
  {% endfor %}
  {{ return(columns) }}
{% endmacro %}

{#- Whether this session has tier `raw` on this relation. -#}
{% macro sf_is_raw(hook_config) %}
  {% set tests = [] %}
  {% for role in bokashi.carriers(hook_config)[0] %}{% do tests.append('is_role_in_session(' ~ bokashi.literal(role) ~ ')') %}{% endfor %}
  {{ return(bokashi.rows('select ' ~ tests | join(' or ') ~ ' as is_raw')[0].is_raw) }}
{% endmacro %}

{#- A view shows its tables' masks, which honour its readers' tiers only once `apply` has seen what it reads. -#}
{% macro sf_require_scopes_behind(reads, hook_config) %}
  {% set own = bokashi.scopes(hook_config) | list %}
  {% for id in reads if own and (id in graph.nodes or id in graph.sources) %}
    {% set node = graph.nodes.get(id) or graph.sources[id] %}
    {% set address = [] %}
    {% for quoted, plain in modules.re.findall('"((?:[^"]|"")*)"|([^."]+)', node.relation_name) %}
      {% do address.append(quoted.replace('""', '"') if quoted else plain | upper) %}
    {% endfor %}
    {% do bokashi.stop('the readers of ' ~ this ~ ' would get NULL from `' ~ node.name ~ '`, whose masks do not know them yet.'
      ~ ' Run `bokashi apply` first.') if own | reject('in', bokashi.scopes(hook_config, address)) | list %}
  {% endfor %}
{% endmacro %}

{#- By name, the marks of this database's policies. -#}
{% macro sf_policies(hook_config) %}
  {% set policies = {} %}
  {% for row in bokashi.rows('show masking policies in schema ' ~ bokashi.sf_home(hook_config)) %}
    {% set mark = bokashi.marked(row.comment, 'bokashi policy: ') %}
    {% do policies.update({row.name: mark}) if mark.database == bokashi.address(this)[0] %}
  {% endfor %}
  {{ return(policies) }}
{% endmacro %}

{#- The policy for the class and the column's type, with the further columns that it takes. -#}
{% macro sf_policy_for(column, class, columns, policies, hook_config) %}
  {% for name, mark in policies.items() if mark.fits and mark.fits[:2] == [class, column.type] %}
    {% set using, met = [], [] %}
    {% for text in mark.get('unmet', []) if text in hook_config.get('conditions', {}) %}
      {% do met.append(text) if bokashi.condition_columns(text, columns, hook_config) is not none %}
    {% endfor %}
    {% for by_name, by_type in mark.fits[2] %}
      {% do using.extend(columns | selectattr('name', 'equalto', by_name) | selectattr('type', 'equalto', by_type) | map(attribute='name')) %}
    {% endfor %}
    {% if using | length == mark.fits[2] | length and not met %}{{ return({'name': name, 'using': using}) }}{% endif %}
  {% endfor %}
  {{ return(none) }}
{% endmacro %}

{#- The guard for rows gives them below tier raw only once the relation's scopes have its schema's word. -#}
{% macro sf_set_scopes(relation, hook_config, is_opened) %}
  {% set schema, words = bokashi.address(relation)[1], bokashi.scopes(hook_config) | list %}
  {% if schema not in hook_config.schemas %}{{ return(none) }}{% endif %}
  {% do words.append('@' ~ bokashi.rows('select sha2(' ~ bokashi.literal(schema) ~ ', 256) as digest')[0].digest[:8]) if is_opened %}
  {% set tag = bokashi.sf_home(hook_config, 'BOKASHI_SCOPES') %}
  {% do bokashi.run('alter ' ~ bokashi.sf_kind(relation) ~ ' ' ~ bokashi.quoted(bokashi.address(relation))
    ~ (' set tag ' ~ tag ~ ' = ' ~ bokashi.literal(words | join(' ')) if words else ' unset tag ' ~ tag)) %}
{% endmacro %}

{#-
  Stopping after any statement shows nothing new: policies are set first, each by one FORCE, classes next, and
  policies are taken off last. Returns the secret columns that could not be masked.
-#}
{% macro sf_classify(relation, columns, classes, hook_config) %}
  {% set policies, database = bokashi.sf_policies(hook_config), bokashi.address(relation)[0] %}
  {% set masked, tagged, unmasked, misfits, bare, loose = [], [], [], [], [], [] %}
  {% for column in columns if not column.policy and classes.get(column.name) not in ['clear', '(as its tables)'] %}
    {% do loose.append(column.name) if 'BOKASHI_GUARD_' ~ database ~ '_' ~ column.family not in policies %}
  {% endfor %}
  {% for column in columns if column.name in classes %}
    {% set name, class = bokashi.quoted(column.name), classes[column.name] %}
    {% set guard = 'BOKASHI_GUARD_' ~ database ~ '_' ~ column.family %}
    {% set is_open, is_others = class in ['clear', '(as its tables)'], column.policy and column.policy not in policies %}
    {% if not is_open and (is_others or guard not in policies) %}
      {% do bare.append(column.name) %}
    {% else %}
      {% if is_open %}
        {% do unmasked.append('column ' ~ name ~ ' unset masking policy') if column.policy and not is_others %}
      {% else %}
        {% set policy = bokashi.sf_policy_for(column, class, columns, policies, hook_config) %}
        {% do misfits.append(column.name) if not policy and class not in ['derived', 'unclassified'] and not class.startswith('hidden:') %}
        {% set policy, using = policy or {'name': guard, 'using': []}, [name] %}
        {% for by in policy.using %}{% do using.append(bokashi.quoted(by)) %}{% endfor %}
        {% do masked.append('column ' ~ name ~ ' set masking policy ' ~ bokashi.sf_home(hook_config, policy.name)
          ~ (' using (' ~ using | join(', ') ~ ')' if policy.using else '') ~ ' force') if policy.name != column.policy %}
      {% endif %}
      {% do tagged.append('column ' ~ name ~ ' set tag ' ~ bokashi.sf_home(hook_config, 'BOKASHI_CLASS') ~ ' = ' ~ bokashi.literal(class))
        if class != column.class %}
    {% endif %}
  {% endfor %}
  {% for clauses in masked + tagged | batch(100) | map('join', ', ') | list + unmasked %}
    {% do bokashi.run('alter ' ~ bokashi.sf_kind(relation) ~ ' ' ~ bokashi.quoted(bokashi.address(relation)) ~ ' modify ' ~ clauses) %}
  {% endfor %}
  {% do bokashi.sf_set_scopes(relation, hook_config, is_opened=not loose and not bokashi.sf_row_policy(hook_config)) %}
  {% do bokashi.hiding(misfits, 'no masking policy fits their tag and type yet. Run `bokashi apply`') %}
  {{ return(bare) }}
{% endmacro %}

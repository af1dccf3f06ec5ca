{#-
  A relation that keeps its rows records the clear columns that ever went into each of its own, by their relation's
  schema and name. A tag that comes to one of them later then reaches those rows, whatever the code says by then.
-#}

{% macro origin_name(id) %}
  {% set node = graph.nodes.get(id) or graph.sources.get(id) %}
  {{ return((node.schema ~ '.' ~ (node.alias or node.identifier)) | lower | replace('"', '') if node else id) }}
{% endmacro %}

{#- The record after this build. -#}
{% macro origins(own, record) %}
  {% set frozen, names, inherited = bokashi.memory().frozen, {}, {} %}
  {% for column, relations in own.origins.items() %}
    {% for id, columns in relations.items() %}
      {% if id not in names %}
        {% set node = graph.nodes[id] if id in frozen.nodes and frozen.nodes[id].origins %}
        {% set relation = adapter.get_relation(node.database, node.schema, node.alias) if node %}
        {% do inherited.update({id: adapter.dispatch('stored_origins', 'bokashi')(relation) if relation else {}}) %}
        {% do names.update({id: bokashi.origin_name(id)}) %}
      {% endif %}
      {% set labels, found = frozen.nodes[id].columns if id in frozen.nodes else {}, record.setdefault(column, {}) %}
      {% for name in columns if labels.get(name, 'clear') == 'clear' %}
        {% for relation, more in [(names[id], [name])] + inherited[id].get(name, {}).items() | list %}
          {% do found.update({relation: set(found.get(relation, []) + more) | sort}) %}
        {% endfor %}
      {% endfor %}
    {% endfor %}
  {% endfor %}
  {{ return(record) }}
{% endmacro %}

{#- Those whose earlier rows came from a column that has got a tag since, and that today's code no longer reads. -#}
{% macro exposed_columns(own, record) %}
  {% set memory, exposed = bokashi.memory(), [] %}
  {% if record and 'ids' not in memory %}
    {% set ids = {} %}
    {% for id, node in memory.frozen.nodes.items() if node.columns.values() | reject('equalto', 'clear') | first %}
      {% do ids.setdefault(bokashi.origin_name(id), []).append(id) %}
    {% endfor %}
    {% do memory.update({'ids': ids}) %}
  {% endif %}
  {% for column, relations in record.items() if column in own.origins %}
    {% for relation, names in relations.items() if relation in memory.ids %}
      {% set current = [] %}
      {% for id in memory.ids[relation] %}{% do current.extend(own.origins[column].get(id, [])) %}{% endfor %}
      {% set labels = memory.frozen.nodes[memory.ids[relation][0]].columns %}
      {% for name in names if name not in current and labels.get(name, 'clear') != 'clear' %}{% do exposed.append(column) %}{% endfor %}
    {% endfor %}
  {% endfor %}
  {{ return(exposed | unique | list) }}
{% endmacro %}

{% macro default__stored_origins(relation) %}{{ return({}) }}{% endmacro %}

{% macro postgres__stored_origins(relation) %}
  {% set _, schema, name = bokashi.address(relation) %}
  {% set mark = "(select obj_description(reltype, 'pg_type') from pg_class where oid = " ~ bokashi.pg_oid(schema, name) ~ ')' %}
  {{ return(bokashi.marked(bokashi.pg_json(mark), 'bokashi origins: ')) }}
{% endmacro %}

{% macro snowflake__stored_origins(relation) %}{{ return(bokashi.marked(bokashi.sf_comment(relation), 'bokashi origins: ')) }}{% endmacro %}

{% macro sf_comment(relation) %}
  {% set database, schema, name = bokashi.address(relation) %}
  {% set rows = bokashi.rows('show tables like ' ~ bokashi.literal(name) ~ ' in schema ' ~ bokashi.quoted([database, schema])) %}
  {{ return(rows | selectattr('name', 'equalto', name) | map(attribute='comment') | first or '') }}
{% endmacro %}

{#- The record is one line of the table's comment, beside the model's description. -#}
{% macro sf_record_origins(relation, origins) %}
  {% set old, lines = bokashi.sf_comment(relation), [] %}
  {% for line in old.split('\n') if old and not line.startswith('bokashi origins: ') %}{% do lines.append(line) %}{% endfor %}
  {% set new = (lines + ['bokashi origins: ' ~ tojson(origins, sort_keys=true)]) | join('\n') %}
  {% set target = bokashi.sf_kind(relation) ~ ' ' ~ bokashi.quoted(bokashi.address(relation)) %}
  {% do bokashi.run('comment on ' ~ target ~ ' is ' ~ bokashi.literal(new) if bokashi.sf_kind(relation) == 'table'
    else 'alter ' ~ target ~ ' set comment = ' ~ bokashi.literal(new)) if new != old %}
{% endmacro %}

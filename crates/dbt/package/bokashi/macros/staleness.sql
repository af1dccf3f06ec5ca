{#- Whether the classes that the package froze for this node still hold. If not, the node stops before it writes. -#}

{#- What the hooks work out once in a run. `graph` is the one thing that all of a run's nodes share. -#}
{% macro memory() %}
  {% set key = 'bokashi ' ~ invocation_id %}
  {% if key not in graph %}
    {% do graph.setdefault(key, {
      'frozen': fromjson(bokashi.classes_json()), 'policy': fromjson(bokashi.policy_json()),
      'macro_digests': {}, 'unchanged': {}, 'up_to_date': {}, 'builds': {}, 'hook_configs': {},
    }) %}
  {% endif %}
  {{ return(graph[key]) }}
{% endmacro %}

{#- Gives what the package froze for this node, or stops it. -#}
{% macro standing(hook_config) %}
  {% set memory = bokashi.memory() %}
  {% set own = memory.frozen.nodes.get(model.unique_id) %}
  {% set change = bokashi.changed_code(memory) or bokashi.changed_hook(own, memory.frozen.patterns) %}
  {% do bokashi.hold(change ~ '. Run `bokashi dbt build`; or `dbt compile` and `bokashi dbt package`') if change %}
  {% do bokashi.require_applied_tags(hook_config) if hook_config %}
  {% set is_seen = own.shapes is none or bokashi.require_seen_sql(own, memory.frozen.patterns) %}
  {% do bokashi.hold(own.refusal) if own.refusal %}
  {% do bokashi.require_known_columns(own, memory.frozen) if own.takes_whole_rows or not is_seen %}
  {% do bokashi.require_parents(hook_config, memory) if hook_config %}
  {{ return(own) }}
{% endmacro %}

{% macro hold(reason) %}{% do bokashi.stop(this ~ ' is left as it was, because ' ~ reason ~ '.') %}{% endmacro %}

{% macro named(id) %}{{ return('`' ~ id.split('.', 2)[2] ~ '`') }}{% endmacro %}

{#- The ids of this node and its ancestors, but for those in `known` and theirs. -#}
{% macro ancestry(frozen, known={}) %}
  {% set pending, found = [model.unique_id], {} %}
  {% for id in pending if id not in found and id not in known and (id in graph.nodes or id in graph.sources) %}
    {% set node = graph.nodes[id] if id in graph.nodes else graph.sources[id] %}
    {% do found.update({id: true}) %}
    {% do pending.extend((node.depends_on.nodes or [] if node.depends_on else []) + (frozen.nodes[id].also if id in frozen.nodes else [])) %}
  {% endfor %}
  {{ return(found) }}
{% endmacro %}

{#- What differs in this node, its ancestors and their macros. -#}
{% macro changed_code(memory) %}
  {% set frozen, digests = memory.frozen, memory.macro_digests %}
  {% set ancestry = bokashi.ancestry(frozen, memory.unchanged) %}
  {% for id in ancestry %}
    {% if id not in frozen.nodes %}{{ return('the package does not know ' ~ bokashi.named(id)) }}{% endif %}
    {% if frozen.nodes[id].signature != bokashi.signature(graph.nodes.get(id) or graph.sources[id], memory) %}
      {{ return(bokashi.named(id) ~ ' has changed since the package was written') }}
    {% endif %}
    {% for macro_id in frozen.nodes[id].macros %}
      {% if macro_id not in digests %}
        {% set found = bokashi.macro_by_id(macro_id) %}
        {% do digests.update({macro_id: bokashi.code_digest(found.macro_sql, frozen.patterns) if found else ''}) %}
      {% endif %}
      {% if digests[macro_id] != frozen.macros[macro_id] %}
        {{ return('the macro `' ~ macro_id.split('.', 1)[1] ~ '` has changed since the package was written') }}
      {% endif %}
    {% endfor %}
  {% endfor %}
  {% do memory.unchanged.update(ancestry) %}
  {{ return(none) }}
{% endmacro %}

{% macro macro_by_id(id) %}
  {% set _, package, name = id.split('.', 2) %}
  {% set found = context.get(package, {}).get(name) %}
  {{ return(found.macro if found else none) }}
{% endmacro %}

{#- `dbt package` has looked at those that it knows, for a GRANT say. -#}
{% macro changed_hook(own, patterns) %}
  {% set settings = graph.nodes[model.unique_id].config %}
  {% for hook in settings['pre-hook'] + settings['post-hook'] if hook.sql.strip('{-} \t\r\n') not in ['bokashi.before_build()', 'bokashi.after_build()']
    and bokashi.code_digest(hook.sql, patterns) not in own.hooks %}
    {{ return('it has a hook that the package does not know') }}
  {% endfor %}
  {{ return(none) }}
{% endmacro %}

{#- Where masks stay as they are through a build, they must have been made for this SQL. -#}
{% macro require_applied(hook_config, where) %}
  {% set frozen = bokashi.memory().frozen %}
  {% for id in bokashi.ancestry(frozen) if hook_config.applied.get(id) != frozen.nodes[id].applied %}
    {% do bokashi.hold(bokashi.named(id) ~ ' has changed since the last `bokashi apply`, and ' ~ where ~ ' only that'
      ~ ' can change its masks. Run it first') %}
  {% endfor %}
{% endmacro %}

{% macro require_applied_tags(hook_config) %}
  {% set frozen = bokashi.memory().frozen %}
  {% for id, labels in hook_config.tagged.items() if id in frozen.nodes %}
    {% set own = frozen.nodes[id].columns %}
    {% for column in labels if column in own and own[column] != labels[column] and id in bokashi.ancestry(frozen) %}
      {% do bokashi.hold('the package and the last `bokashi apply` differ on `' ~ column ~ '` of ' ~ bokashi.named(id)
        ~ '. Run `bokashi dbt package` and `bokashi apply`') %}
    {% endfor %}
  {% endfor %}
{% endmacro %}

{#-
  A variable, the target or a query's result can give other SQL for the same code. That is harmless in a node that
  reads no personal data, and then this gives false. `bokashi dbt build` wants to see that SQL too.
-#}
{% macro require_seen_sql(own, patterns) %}
  {% set shape = bokashi.shape(own.named, patterns) %}
  {% if local_md5(shape) in own.shapes or local_md5(bokashi.outline(shape, patterns)) in own.shapes %}{{ return(true) }}{% endif %}
  {% if own.tables is none or env_var('BOKASHI_DBT_BUILD', '')
    or modules.re.findall(patterns.table, shape) | reject('in', own.tables) | list %}
    {% do bokashi.hold('it compiled to SQL that the package has not seen. `bokashi dbt build` takes that in') %}
  {% endif %}
  {{ return(false) }}
{% endmacro %}

{% macro require_known_columns(own, frozen) %}
  {% for id in own.named + own.also if id != model.unique_id %}
    {% set node = graph.nodes.get(id) or graph.sources[id] %}
    {% set relation = adapter.get_relation(node.database, node.schema, node.alias or node.identifier) if node.relation_name %}
    {% for column in (adapter.get_columns_in_relation(relation) if relation else [])
      if column.name | lower not in frozen.nodes[id].columns %}
      {% do bokashi.hold(bokashi.named(id) ~ ' has gained the column `' ~ column.name ~ '`, which may go into its own.'
        ~ ' Tag or clear that, and run `bokashi dbt build`') %}
    {% endfor %}
  {% endfor %}
{% endmacro %}

{#- bokashi computes the same from the manifest. -#}
{% macro signature(node, memory) %}
  {% set lines = [bokashi.code_digest(node.raw_code or '', memory.frozen.patterns), node.identifier or ''] %}
  {% do lines.extend(set(node.depends_on.nodes or [] if node.depends_on else []) | sort(case_sensitive=true)) %}
  {% for key in ['unique_key', 'updated_at'] if node.resource_type == 'snapshot' %}
    {% do lines.extend(bokashi.texts(node.config.get(key))) %}
  {% endfor %}
  {% for name, column in node.columns | dictsort(case_sensitive=true)
    if column['meta'] or column['tags'] or (column['config'] and (column['config']['meta'] or column['config']['tags'])) %}
    {% set settings = column.get('config') or {} %}
    {% set key = memory.policy.meta_key %}
    {% set declared = (settings.get('meta') or {}).get(key) or (column.get('meta') or {}).get(key) %}
    {% set tags = set(bokashi.texts(column.get('tags')) + bokashi.texts(settings.get('tags'))) %}
    {% for label in bokashi.texts(declared) + tags | sort(case_sensitive=true) %}
      {% do lines.append(name ~ ' ' ~ label) %}
    {% endfor %}
  {% endfor %}
  {{ return(local_md5(lines | join('\n'))) }}
{% endmacro %}

{% macro texts(value) %}{{ return([value] if value is string else (value or []) | select('string') | list) }}{% endmacro %}

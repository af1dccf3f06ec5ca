{#- Whether the classes that the package froze for this node still hold. -#}

{#-
  Gives `columns`, the frozen labels; `doubt`, why they cannot be trusted, if so; and `checksum`, a digest of
  the node and its ancestors as they are now, or `several` if older code has a part in its rows.
-#}
{% macro standing(briefing, of=none) %}
  {% set frozen, policy = fromjson(bokashi.classes_json()), fromjson(bokashi.policy_json()) %}
  {% set lineage, seen, macros, doubts = [of or model.unique_id], {}, {}, [] %}
  {% for id in lineage if id not in seen and (id in graph.nodes or id in graph.sources) %}
    {% set node, known = graph.nodes.get(id) or graph.sources[id], frozen.nodes.get(id) %}
    {% set signature, name = bokashi.signature(node, policy.meta_key), '`' ~ id.split('.', 2)[2] ~ '`' %}
    {% do seen.update({id: signature}) %}
    {% do lineage.extend(node.get('depends_on', {}).get('nodes', []) + (known.also if known else [])) %}
    {% if not known %}
      {% do doubts.append('the package does not know ' ~ name) %}
    {% else %}
      {% do doubts.append(name ~ ' has changed since the package was written') if known.signature != signature %}
      {% for macro_id in known.macros if macro_id not in macros %}
        {% set digest = bokashi.macro_digest(macro_id) %}
        {% do macros.update({macro_id: digest}) %}
        {% do doubts.append('the macro `' ~ macro_id.split('.', 1)[1] ~ '` has changed since the package was written')
          if digest != frozen.macros[macro_id] %}
      {% endfor %}
      {% for column, label in (briefing.tagged.get(id, {}) if briefing else {}).items() %}
        {% do doubts.append('the package and the last `bokashi apply` differ on `' ~ column ~ '` of ' ~ name)
          if known.columns.get(column, label) != label %}
      {% endfor %}
    {% endif %}
  {% endfor %}
  {% set own = frozen.nodes.get(model.unique_id, {}) %}
  {% set word = bokashi.new_mention(own, seen, frozen) if own and not of and not doubts %}
  {% do doubts.append('its SQL names `' ~ word ~ '` more often than it did when the package was written') if word %}
  {% set parent = bokashi.outdated_parent(briefing, frozen) if briefing %}
  {{ return({
    'columns': own.get('columns', {}),
    'inherits': own.get('inherits'),
    'signatures': seen,
    'doubt': doubts | first if doubts else 'its parent `' ~ parent ~ '` holds rows that earlier code wrote' if parent else none,
    'remedy': 'Run `bokashi dbt package` again' ~ (', then `bokashi apply`' if 'bokashi apply' in doubts[0] else '') if doubts
      else 'Rebuild or release the parent',
    'checksum': 'several' if parent or word else local_md5((seen.values() | sort + macros.values() | sort) | join),
  }) }}
{% endmacro %}

{#- A variable, the target or a query's result can bring a personal column into SQL whose code has not changed. -#}
{% macro new_mention(own, lineage, frozen) %}
  {% set secret = [] %}
  {% for id in lineage %}
    {% do secret.extend(frozen.nodes[id].columns.items() | rejectattr(1, 'equalto', 'clear') | map('first')) %}
  {% endfor %}
  {% for id in model.depends_on.nodes if own.lists_columns %}
    {% set node = graph.nodes.get(id) or graph.sources.get(id) %}
    {% set relation = adapter.get_relation(node.database, node.schema, node.get('alias') or node.identifier) if node %}
    {% for column in (adapter.get_columns_in_relation(relation) if relation else []) %}
      {% do secret.append(column.name) if column.name | lower not in frozen.nodes[id].columns %}
    {% endfor %}
  {% endfor %}
  {% set words = bokashi.words(model.get('compiled_code') or '') %}
  {% for word in set(bokashi.words(secret | join(' '))) | sort if words.count(word) > own.mentions.get(word, 0) + own.stars %}
    {{ return(word) }}
  {% endfor %}
  {{ return(none) }}
{% endmacro %}

{% macro words(text) %}{{ return(modules.re.findall('\\w+', text | lower)) }}{% endmacro %}

{#- bokashi computes the same from the manifest. -#}
{% macro signature(node, meta_key) %}
  {% set lines = [bokashi.normalized(node.get('raw_code') or ''), node.get('identifier') or ''] %}
  {% do lines.extend(set(node.get('depends_on', {}).get('nodes', [])) | sort(case_sensitive=true)) %}
  {% for key in ['unique_key', 'updated_at'] if node.resource_type == 'snapshot' %}
    {% do lines.extend(bokashi.texts(node.config.get(key))) %}
  {% endfor %}
  {% for name, column in node.columns | dictsort(case_sensitive=true) %}
    {% set settings = column.get('config') or {} %}
    {% set declared = (settings.get('meta') or {}).get(meta_key) or (column.get('meta') or {}).get(meta_key) %}
    {% set tags = set(bokashi.texts(column.get('tags')) + bokashi.texts(settings.get('tags'))) %}
    {% for label in bokashi.texts(declared) + tags | sort(case_sensitive=true) %}
      {% do lines.append(name ~ ' ' ~ label) %}
    {% endfor %}
  {% endfor %}
  {{ return(local_md5(lines | join('\n'))) }}
{% endmacro %}

{% macro macro_digest(id) %}
  {% set _, package, name = id.split('.', 2) %}
  {% set found = context.get(package, {}).get(name) %}
  {{ return(local_md5(bokashi.normalized(found.macro.macro_sql)) if found else '') }}
{% endmacro %}

{% macro normalized(code) %}{{ return(code.replace('\r\n', '\n').strip('\ufeff \t\n\r')) }}{% endmacro %}

{% macro texts(value) %}{{ return([value] if value is string else (value or []) | select('string') | list) }}{% endmacro %}

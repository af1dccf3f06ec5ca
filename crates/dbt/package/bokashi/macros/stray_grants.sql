{#- No hook runs after the project's `on-run-end`, so a GRANT there stops the run before it starts. -#}

{% macro refuse_stray_grants() %}
  {% set frozen = bokashi.memory().frozen %}
  {% for node in graph.nodes.values() if node.resource_type == 'operation' and node.package_name != 'bokashi' %}
    {% set code, pending = {'it': node.raw_code}, node.depends_on.macros | list %}
    {#- dbt lists only the calls that it saw while parsing. -#}
    {% for package, name in modules.re.findall('(?:(\\w+)\\.)?(\\w+)\\s*\\(', node.raw_code) %}
      {% for it in ([package] if package else [node.package_name, project_name]) if context.get(it) is mapping and name in context[it] %}
        {% do pending.append('macro.' ~ it ~ '.' ~ name) %}
      {% endfor %}
    {% endfor %}
    {% for id in pending if id not in code and id.split('.')[1] not in ['bokashi', 'dbt', 'dbt_postgres', 'dbt_' ~ adapter.type()] %}
      {% set found = bokashi.macro_by_id(id) %}
      {% do code.update({id: found.macro_sql if found and found.macro_sql else ''}) %}
      {% do pending.extend(found.depends_on.macros) if code[id] %}
    {% endfor %}
    {% for id, text in code.items() %}
      {% set what = 'a GRANT' if modules.re.search('(?i)\\bgrant\\s|\\b(apply_grants|get_grant_sql)\\b', text)
        else 'SQL from a variable' if id == 'it' and 'var(' in text %}
      {% if not what or bokashi.code_digest(text, frozen.patterns) in frozen.grants %}{% continue %}{% endif %}
      {% do bokashi.stop(what ~ (' in the macro ' ~ bokashi.named(id) if id != 'it' else '') ~ ', run by `'
        ~ ('on-run-start' if 'on-run-start' in node.name else 'on-run-end') ~ '` of `' ~ node.package_name ~ '`, could go round'
        ~ ' the masks. Nothing was built. Move it into the policy\'s roles; or, if it opens no rows, run `bokashi dbt package`.') %}
    {% endfor %}
  {% endfor %}
{% endmacro %}

{#- The hooks. They run their own statements, and give dbt none. -#}

{% macro before_build() %}
  {%- do bokashi.require_dbt_1() %}
  {%- if execute %}{% do adapter.dispatch('before_build', 'bokashi')() %}{% endif -%}
{% endmacro %}

{% macro after_build() %}
  {%- if execute %}{% do adapter.dispatch('after_build', 'bokashi')() %}{% endif -%}
{% endmacro %}

{% macro before_run() %}
  {%- do bokashi.require_dbt_1() %}
  {#- dbt also renders this where it only compiles. -#}
  {%- if not execute or flags.WHICH in ['compile', 'generate', 'show', 'list', 'parse'] %}{{ return('') }}{% endif %}
  {%- do bokashi.compile_macros() if flags.WHICH in ['run', 'build'] and selected_resources | length > 1 %}
  {%- do bokashi.refuse_stray_grants() if adapter.type() != 'duckdb' and not var('bokashi_ungoverned', false) %}
  {{- return(adapter.dispatch('before_run', 'bokashi')()) -}}
{% endmacro %}

{% macro after_run(results) %}
  {%- if execute and results %}{% do adapter.dispatch('after_run', 'bokashi')(results) %}{% endif -%}
{% endmacro %}

{#- Its Jinja differs in ways that would let a change go unnoticed, and it does not heed `require-dbt-version` here. -#}
{% macro require_dbt_1() %}
  {% do bokashi.stop('the package needs dbt 1.x, and this is dbt ' ~ dbt_version ~ '. Nothing was built. Install "dbt-core<2".')
    if not dbt_version.startswith('1.') %}
{% endmacro %}

{#- dbt compiles a macro at its first call. Threads that start together would each do so. -#}
{% macro compile_macros() %}
  {% set idle = {'postgres': 'sf_|snowflake_|tr_|trino_|', 'snowflake': 'pg_|postgres_|tr_|trino_|'}.get(adapter.type(), '.|') ~ 'mask$|.*__mask$|.*_json$' %}
  {% for name, it in bokashi.items() if not modules.re.match(idle, name) and it.get_template is defined %}{% do it.get_template() %}{% endfor %}
{% endmacro %}

{#- What the hooks need of a node in a database that has roles. -#}
{% macro require_fitting_settings(hook_config) %}
  {% do bokashi.refuse_shared_grants(hook_config) %}
  {#- A microbatch's `post_hooks` are empty until its last batch. -#}
  {% if 'bokashi.after_build' not in graph.nodes[model.unique_id].config['post-hook'] | selectattr('transaction') | map(attribute='sql') | join %}
    {% do bokashi.hold('it lacks the post-hook `bokashi.after_build()`, inside its transaction') %}
  {% endif %}
  {% set is_latest = model.get('version') is not none and model.version | string == model.get('latest_version') | string %}
  {% set has_pointer = (model.config.get('latest_version_pointer') or {}).get('enabled') if is_latest else false %}
  {% if has_pointer or (has_pointer is none and invocation_args_dict.get('latest_version_pointer_enabled_by_default')) %}
    {% do bokashi.hold('dbt would make its latest-version pointer without the hooks, and so without masks and grants.'
      ~ ' Give it `latest_version_pointer: {enabled: false}`, and write that view as a model') %}
  {% endif %}
{% endmacro %}

{% macro default__before_build() %}
  {% do bokashi.guard() %}
  {% if bokashi.has_secrets(bokashi.standing(none)) %}
    {% do bokashi.stop(this ~ ' may hold personal data, and the hooks cannot mask on ' ~ adapter.type()
      ~ '. Mask it in the model with bokashi.mask, and take the hooks off it.') %}
  {% endif %}
{% endmacro %}

{% macro default__after_build() %}{% endmacro %}
{% macro default__before_run() %}{% endmacro %}
{% macro default__after_run(results) %}{% endmacro %}

{#- It has no roles, so there is nobody to hide anything from. -#}
{% macro duckdb__before_build() %}{% do bokashi.guard() %}{% endmacro %}

{#- It would inherit PostgreSQL's. -#}
{% macro redshift__before_build() %}{% do bokashi.default__before_build() %}{% endmacro %}
{% macro redshift__after_build() %}{% endmacro %}
{% macro redshift__before_run() %}{% endmacro %}
{% macro redshift__after_run(results) %}{% endmacro %}

{% macro stop(message) %}{% do exceptions.raise_compiler_error('bokashi: ' ~ message) %}{% endmacro %}
{% macro warn(message) %}{% do exceptions.warn('bokashi: ' ~ message) %}{% endmacro %}

{#-
  Inside the node's transaction, where the engine has one. dbt spends longer on a statement than PostgreSQL does, so a
  node may keep its statements in a queue, to send them together.
-#}
{% macro run(sql) %}
  {% set queue = model.get('bokashi_queue') if model is mapping else none %}
  {% do adapter.execute(sql, auto_begin=true) if queue is none else queue.append(sql) %}
{% endmacro %}

{#- Each row as a mapping with lower-case keys. The queue is sent first. -#}
{% macro rows(sql, auto_begin=true) %}
  {% if adapter.type() == 'postgres' %}
    {#- dbt also takes long to make a table of a result. -#}
    {% set queue = model.get('bokashi_queue', []) if model is mapping else [] %}
    {% set cursor = adapter.add_query((queue + [sql]) | join(';\n'), auto_begin=auto_begin)[1] %}
    {% do queue.clear() %}
    {% set names, found = cursor.description | map(attribute='name') | list, cursor.fetchall() %}
  {% else %}
    {% set table = adapter.execute(sql, auto_begin=auto_begin, fetch=true)[1] %}
    {% set names, found = table.column_names | map('lower') | list, table.rows %}
  {% endif %}
  {% set rows = [] %}
  {% for row in found %}{% do rows.append(dict(zip(names, row))) %}{% endfor %}
  {{ return(rows) }}
{% endmacro %}

{#- A qualified name, exactly as it is spelt. -#}
{% macro quoted(parts) -%}
  "{{ ([parts] if parts is string else parts) | map('replace', '"', '""') | join('"."') }}"
{%- endmacro %}

{% macro literal(text) -%}
  {{ 'E' if '\\' in text and adapter.type() == 'postgres' }}'{{ text | replace('\\', '\\\\') | replace("'", "''") }}'
{%- endmacro %}

{#- A relation's database, schema and name, as the engine's catalog spells them. -#}
{% macro address(relation) %}
  {% set quotes, parts = relation.quote_policy, [] %}
  {% if quotes.database and quotes.schema and quotes.identifier %}{{ return([relation.database, relation.schema, relation.identifier]) }}{% endif %}
  {% for key in ['database', 'schema', 'identifier'] %}
    {% set part = relation[key] %}
    {% set folded = part | upper if adapter.type() == 'snowflake' else part | lower %}
    {% do parts.append(part if quotes[key] else part.strip('"') if part[0] == '"' else folded) %}
  {% endfor %}
  {{ return(parts) }}
{% endmacro %}

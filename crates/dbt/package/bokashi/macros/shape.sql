{#- What is left of code and SQL once all is taken out that no class depends on. bokashi computes the same. -#}

{% macro rewritten(rewrites, text) %}
  {% set now = namespace(text=text) %}
  {% for pattern, replacement in rewrites %}{% set now.text = modules.re.sub(pattern, replacement, now.text) %}{% endfor %}
  {{ return(now.text) }}
{% endmacro %}

{#- Of a template, whatever its comments and its white space. -#}
{% macro code_digest(template, patterns) %}
  {% set text = bokashi.rewritten(patterns.before_code, template.replace('\r\n', '\n').strip('\ufeff \t\n\r')) %}
  {{ return(local_md5(modules.re.findall(patterns.code, text) | select | join(' '))) }}
{% endmacro %}

{#- The tokens of this node's compiled SQL, without its comments, its constants and this target's names. -#}
{% macro shape(named, patterns) %}
  {% set names, now = [], namespace(sql=model.get('compiled_code') or '') %}
  {% for id in named %}
    {% set node = graph.nodes.get(id) or graph.sources[id] %}
    {% for it in [node, node.defer_relation] if it and it.relation_name %}{% do names.append([it.relation_name, id]) %}{% endfor %}
  {% endfor %}
  {% for name, id in names | sort(reverse=true, case_sensitive=true) %}
    {% set now.sql = now.sql.replace(name, '"' ~ id ~ '"') %}
  {% endfor %}
  {% set bare = bokashi.rewritten(patterns.before_tokens, now.sql).lower() %}
  {{ return(bokashi.rewritten(patterns.after_tokens, ' '.join(modules.re.findall(patterns.token, bare)))) }}
{% endmacro %}

{#- A shape without the clauses that only choose rows. -#}
{% macro outline(shape, patterns) %}
  {#- Inside a condition, `depth` is the number of its open brackets. -#}
  {% set now, starts, ends = namespace(depth=-1), patterns.condition_starts, patterns.condition_ends %}
  {% set kept -%}
    {%- for token in modules.re.findall(patterns.token, shape) -%}
      {%- set depth = now.depth -%}
      {%- if depth >= 0 and token == '(' -%}
        {%- set now.depth = depth + 1 -%}
      {%- elif depth > 0 -%}
        {%- set now.depth = depth - (1 if token == ')' else 0) -%}
      {%- elif token in starts -%}
        {%- set now.depth = 0 -%}
      {%- elif depth < 0 or token in ends -%}
        {%- set now.depth = -1 -%}
        {{- ' ' ~ token -}}
      {%- endif -%}
    {%- endfor -%}
  {%- endset %}
  {{ return(bokashi.rewritten(patterns.after_conditions, kept[1:])) }}
{% endmacro %}

{#- What the policy's roles may do with this relation, as `bokashi apply` works it out. -#}

{#- By role, the privileges that its patterns give. -#}
{% macro privileges(hook_config, is_view) %}
  {% set _, schema, name = bokashi.address(this) %}
  {% set all = {} %}
  {% for role in hook_config.roles %}
    {% set given = [] %}
    {% for rule in role.rules if bokashi.matches(rule, schema, name) %}
      {#- A write to a view would reach its table, so a wildcard does not give one. -#}
      {% do given.extend(rule.privileges | select('equalto', 'SELECT') if is_view and not rule.is_exact else rule.privileges) %}
    {% endfor %}
    {% do all.update({role.name: given | unique | list}) %}
  {% endfor %}
  {{ return(all) }}
{% endmacro %}

{#- Leaves out what a role has through one that it joins. `SELECT` covers `SELECT column`. -#}
{% macro direct_grants(hook_config, needs, owner) %}
  {% set direct = {} %}
  {% for role in hook_config.roles if role.name != owner %}
    {% set inherited = [] %}
    {% for parent in role.joins %}{% do inherited.extend(needs[parent]) %}{% endfor %}
    {% set own = [] %}
    {% for need in needs[role.name] if need not in inherited and not (need.startswith('SELECT ') and 'SELECT' in inherited) %}
      {% do own.append(need) %}
    {% endfor %}
    {% do direct.update({role.name: own | sort}) %}
  {% endfor %}
  {{ return(direct) }}
{% endmacro %}

{#- dbt applies `grants` after the hooks, and would undo or outdo them. -#}
{% macro refuse_shared_grants(hook_config) %}
  {% set own = hook_config.roles | map(attribute='name') | map('lower') | list %}
  {% for name in bokashi.configured_grantees() if name | lower in own %}
    {% do bokashi.stop('both the policy and `grants` of ' ~ this ~ ' decide what ' ~ name ~ ' may do. Take it out of `grants`.') %}
  {% endfor %}
{% endmacro %}

{% macro configured_grantees() %}
  {% set names = [] %}
  {% for roles in (config.get('grants') or {}).values() %}{% do names.extend(bokashi.texts(roles)) %}{% endfor %}
  {{ return(names) }}
{% endmacro %}

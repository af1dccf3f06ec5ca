{#-
  What `bokashi apply` left in the database for the hooks: its roles, their rules and the masks in force.
  That is why the package can serve every target.
-#}

{#- `comments` are the roles', if they have been read already. -#}
{% macro hook_config(comments=none) %}
  {% set database = bokashi.address(this)[0] %}
  {% for comment in (adapter.dispatch('role_comments', 'bokashi')(database) if comments is none else comments) %}
    {% set record = bokashi.marked(comment, 'bokashi role: ') %}
    {% if record.database == database and record.governs and (record.governs.dbt or record.governs.dbt_2) %}
      {% set hook_config = dict(record.governs.dbt or record.governs.dbt_2, schemas=record.governs.schemas) %}
      {#- From here on, a role `is_raw` if it is so on this relation. -#}
      {% set ids = bokashi.scopes(hook_config, behind=false) %}
      {% for role in hook_config.roles if role.get('raw_in', []) | select('in', ids) | list %}
        {% do role.update({'is_raw': true}) %}
      {% endfor %}
      {{ return(hook_config) }}
    {% endif %}
  {% endfor %}
  {{ return(none) }}
{% endmacro %}

{% macro required_hook_config(comments=none) %}
  {% set hook_config = bokashi.hook_config(comments) %}
  {% if not hook_config and not var('bokashi_ungoverned', false) %}
    {% do bokashi.stop('nothing would mask ' ~ this ~ ', since no policy with `dbt` and `roles` was applied to its database.'
      ~ ' Run `bokashi apply`, or set the variable bokashi_ungoverned for a database that needs no masks.') %}
  {% endif %}
  {{ return(hook_config) }}
{% endmacro %}

{#- The JSON on the comment's line that starts so. -#}
{% macro marked(comment, prefix) %}
  {% for line in (comment or '').split('\n') if line.startswith(prefix) %}
    {{ return(fromjson(line[prefix | length:], {})) }}
  {% endfor %}
  {{ return({}) }}
{% endmacro %}

{% macro default__role_comments(database) %}{{ return([]) }}{% endmacro %}
{% macro redshift__role_comments(database) %}{{ return([]) }}{% endmacro %}

{% macro postgres__role_comments(database) %}{{ return(bokashi.pg_json(bokashi.pg_role_comments(), auto_begin=false)) }}{% endmacro %}

{% macro pg_role_comments() %}array(
  select description from pg_catalog.pg_shdescription
  where classoid = 'pg_catalog.pg_authid'::regclass and strpos(description, '"governs":') > 0
){% endmacro %}

{% macro snowflake__role_comments(database) %}
  {% set roles = bokashi.rows('show roles like ' ~ bokashi.literal('BOKASHI_' ~ database ~ '_RAW'), auto_begin=false) %}
  {{ return(roles | map(attribute='comment') | list) }}
{% endmacro %}

{% macro matches(pattern, schema, name) %}
  {% if not (modules.re.fullmatch(pattern.schema, schema) and modules.re.fullmatch(pattern.table, name)) %}{{ return(false) }}{% endif %}
  {% for it in pattern.get('except', []) if bokashi.matches(it, schema, name) %}{{ return(false) }}{% endfor %}
  {{ return(true) }}
{% endmacro %}

{#- By id, the patterns whose tiers hold on this relation, or on another. Unless `behind`, only those that match its name. -#}
{% macro scopes(hook_config, address=none, behind=true) %}
  {% set _, schema, name = address or bokashi.address(this) %}
  {% set found = {} %}
  {% for id, scope in hook_config.get('scopes', {}) | dictsort if (behind and [schema, name] in scope.behind)
    or bokashi.matches(scope, schema, name) %}
    {% do found.update({id: scope}) %}
  {% endfor %}
  {{ return(found) }}
{% endmacro %}

{#- For each tier in use, `raw` first: the roles whose holders have it on this relation. -#}
{% macro carriers(hook_config) %}
  {% set scopes, all = bokashi.scopes(hook_config).values() | list, [] %}
  {% for tier, role in hook_config.tiers %}
    {% set roles = [role] %}
    {% for scope in scopes if tier in scope.carriers %}{% do roles.append(scope.carriers[tier]) %}{% endfor %}
    {% do all.append(roles) %}
  {% endfor %}
  {{ return(all) }}
{% endmacro %}

{#- Likewise, the roles whose holders have it only on this relation's columns with the tag. -#}
{% macro tag_carriers(hook_config, tag) %}
  {% set scopes, all = bokashi.scopes(hook_config), [] %}
  {% for tier, _ in hook_config.tiers %}
    {% set roles = [] %}
    {% for it in hook_config.sees[tag] if it.tier == tier and (not it.scope or it.scope in scopes) %}{% do roles.append(it.name) %}{% endfor %}
    {% do all.append(roles) %}
  {% endfor %}
  {{ return(all) }}
{% endmacro %}

{#-
  Snowflake commits each statement. From the moment that a relation is replaced, the tags on its schema hide all its
  rows and columns, until the post-hook classifies them. The pre-hook closes whatever would outlive the replacement.
-#}

{% macro snowflake__before_build() %}
  {% do bokashi.guard() %}
  {% set hook_config, existing = bokashi.required_hook_config(), load_relation(this) %}
  {% if not hook_config %}{{ return(none) }}{% endif %}
  {% do bokashi.require_fitting_settings(hook_config) %}
  {% if hook_config.is_copy %}{{ return(none) }}{% endif %}
  {% set own, build = bokashi.standing(hook_config), {'readable': [], 'refusals': []} %}
  {% do bokashi.memory().builds.update({model.unique_id: build}) %}
  {% do bokashi.require_row_rules(hook_config) if hook_config.rows %}
  {% if not hook_config.masks_in_place %}
    {% do bokashi.require_applied(hook_config, 'on Standard edition') %}
    {{ return(build.update({'origins': bokashi.require_fitting_rows(own, {})})) }}
  {% endif %}
  {% do bokashi.sf_require_scopes_behind(own.inherits, hook_config) if own.inherits and bokashi.has_secrets(own) %}
  {% if not bokashi.sf_is_raw(hook_config) or not bokashi.sf_policies(hook_config) %}
    {% do bokashi.stop('dbt\'s role may not read raw values or set masks. In the policy, give it `tier: raw` and `create` for the'
      ~ ' schema of ' ~ this ~ ', and run `bokashi apply`.') %}
  {% endif %}
  {% if config.get('copy_tags') and bokashi.sf_row_policy(hook_config) %}
    {% do bokashi.stop(this ~ ' has a row filter, which a rebuild loses, while `copy_tags` would keep its columns readable. Remove that setting.') %}
  {% endif %}
  {% if not existing %}{{ return(build.update({'origins': bokashi.require_fitting_rows(own, {})})) }}{% endif %}

  {% set columns = bokashi.sf_columns(existing, hook_config) %}
  {% set earlier = bokashi.sf_classes_of(columns) %}
  {% do build.update({'origins': bokashi.require_fitting_rows(own, earlier)}) %}
  {% for name, class in earlier.items() if class not in ['derived', 'unclassified'] and not class.startswith('hidden:') %}
    {% do build.readable.append(name) %}
  {% endfor %}
  {% set schema = bokashi.address(this)[1] %}
  {#- A relation that stays open could gain a column of a type that no policy fits. -#}
  {% set stays_open = config.get('copy_tags') or (bokashi.keeps_rows() and config.get('on_schema_change') in ['append_new_columns', 'sync_all_columns']) %}
  {% set gains = stays_open and own.columns | reject('in', columns | map(attribute='name') | map('lower') | list) | list %}
  {% if gains or schema in hook_config.unguarded or schema not in hook_config.schemas %}
    {% do bokashi.sf_grant(existing, hook_config, is_masked=false) %}
  {% endif %}
  {% if bokashi.keeps_rows() or config.get('copy_tags') or config.get('materialized') == 'seed' %}
    {% set classes = {} %}
    {% for name, old in earlier.items() %}
      {#- Rows that are about to be replaced keep their masks until they are. -#}
      {% set new = own.columns.get(name | lower, 'derived') %}
      {% do classes.update({name: new if bokashi.keeps_rows() or old in ['clear', new] else 'derived'}) %}
    {% endfor %}
    {% set bare = bokashi.sf_classify(existing, columns, classes, hook_config) %}
    {% do build.refusals.clear() %}
    {% do bokashi.sf_grant(existing, hook_config, is_masked=false) if bare %}
  {% endif %}
{% endmacro %}

{#- Nothing can be rolled back, so the node fails only once the rest of it is masked and granted. -#}
{% macro snowflake__refuse(message) %}
  {% do bokashi.memory().builds[model.unique_id].refusals.append(message) %}
{% endmacro %}

{% macro snowflake__after_build() %}
  {% set hook_config, build = bokashi.required_hook_config(), bokashi.memory().builds.get(model.unique_id) %}
  {% if not hook_config %}{{ return(none) }}{% endif %}
  {% do bokashi.stop(this ~ ' lacks the pre-hook `bokashi.before_build()`.') if not build and not hook_config.is_copy %}
  {% set kind = config.get('materialized') %}
  {% set relation = this.incorporate(type=kind if kind in ['view', 'dynamic_table'] else 'table', table_format=config.get('table_format')) %}
  {% do bokashi.sf_record_origins(relation, build.origins) if build and build.origins %}
  {% if hook_config.is_copy or not hook_config.masks_in_place %}
    {{ return(bokashi.sf_grant(relation, hook_config, is_masked=hook_config.is_copy)) }}
  {% endif %}
  {#- `apply` may have run since the pre-hook. -#}
  {% do bokashi.require_applied_tags(hook_config) %}
  {% do bokashi.sf_filter_rows(relation, hook_config) %}
  {% set own, columns = bokashi.memory().frozen.nodes[model.unique_id], bokashi.sf_columns(relation, hook_config) %}
  {% set names = columns | map(attribute='name') | list %}
  {#- Such a view is computed from what its reader may see. To mask it too would hash twice. -#}
  {% set classes = dict(zip(names, ['(as its tables)'] * names | length))
    if relation.is_view and bokashi.sf_are_masked(own.inherits, hook_config) else bokashi.classes(own, names, build.readable) %}
  {% set bare = bokashi.sf_classify(relation, columns, classes, hook_config) %}
  {% do bokashi.sf_grant(relation, hook_config, is_masked=not bare) %}
  {% do bokashi.stop(this ~ ' is closed to roles below tier raw, because ' ~ bare | join(', ')
    ~ ' cannot have bokashi\'s mask. `bokashi plan` says why.') if bare %}
  {% do bokashi.stop(build.refusals | join(' ')) if build.refusals %}
  {% do bokashi.memory().up_to_date.update({model.unique_id: true}) %}
{% endmacro %}

{% macro sf_classes_of(columns) %}
  {% set classes = {} %}
  {% for column in columns if column.class %}{% do classes.update({column.name: column.class}) %}{% endfor %}
  {{ return(classes) }}
{% endmacro %}

{#- Whether all these nodes and schemas are in this database's governed schemas. -#}
{% macro sf_are_masked(reads, hook_config) %}
  {% if reads is none %}{{ return(false) }}{% endif %}
  {% set governed = hook_config.schemas | map('upper') | list %}
  {% for read in reads %}
    {% set node = graph.nodes.get(read) or graph.sources.get(read) or {'database': this.database, 'schema': read} %}
    {% if node.database | upper != this.database | upper or node.schema | upper not in governed %}{{ return(false) }}{% endif %}
  {% endfor %}
  {{ return(true) }}
{% endmacro %}

{% macro sf_grants(relation) %}
  {{ return(bokashi.rows('show grants on ' ~ ('view ' if relation.is_view else 'table ') ~ bokashi.quoted(bokashi.address(relation)))) }}
{% endmacro %}

{#- Unless it `is_masked`, roles below raw get nothing. -#}
{% macro sf_grant(relation, hook_config, is_masked) %}
  {% set needs, held, owner = bokashi.privileges(hook_config, relation.is_view), {}, [] %}
  {% for role in hook_config.roles if not (role.is_raw or hook_config.is_copy) %}
    {% set is_personal = bokashi.has_secrets(bokashi.memory().frozen.nodes[model.unique_id]) if needs[role.name] | reject('equalto', 'SELECT') | list %}
    {% do needs.update({role.name: [] if not is_masked else needs[role.name] | select('equalto', 'SELECT') | list
      if is_personal else needs[role.name]}) %}
  {% endfor %}
  {% for role in bokashi.sf_unheld_roles(hook_config) %}{% do needs.update({role: []}) %}{% endfor %}
  {#- An inherited grant is the schema's or the database's, and no statement here can change it. -#}
  {% for row in bokashi.sf_grants(relation) if row.granted_to == 'ROLE' and (row.get('is_inherited') | string | lower) != 'true' %}
    {% set role = row.grantee_name | trim('"') %}
    {% do owner.append(role) if row.privilege == 'OWNERSHIP' else held.setdefault(role, []).append(row.privilege) %}
  {% endfor %}
  {% set target = ' on ' ~ bokashi.sf_kind(relation) ~ ' ' ~ bokashi.quoted(bokashi.address(relation)) %}
  {% for role, wanted in bokashi.direct_grants(hook_config, needs, owner | first).items() %}
    {% set missing, extra = wanted | reject('in', held.get(role, [])) | list, held.get(role, []) | reject('in', wanted) | list %}
    {% do bokashi.run('grant ' ~ missing | join(', ') ~ target ~ ' to role ' ~ bokashi.quoted(role)) if missing %}
    {% do bokashi.run('revoke ' ~ extra | join(', ') ~ target ~ ' from role ' ~ bokashi.quoted(role)) if extra %}
  {% endfor %}
{% endmacro %}

{#- Its objects keep no mark through a failed build, so only the owner tells. -#}
{% macro snowflake__occupant(relation) %}
  {% set role = bokashi.rows('select current_role() as name')[0].name %}
  {% set owners = bokashi.sf_grants(relation) | selectattr('privilege', 'equalto', 'OWNERSHIP')
    | map(attribute='grantee_name') | map('trim', '"') | list %}
  {{ return({'foreign': 'dbt did not build (' ~ owners[0] ~ ' owns it)' if owners and role not in owners else none}) }}
{% endmacro %}

{% macro snowflake__grants_at_stake(relation) %}
  {% set grants = [] %}
  {% for row in bokashi.sf_grants(relation) if row.privilege != 'OWNERSHIP' %}
    {% do grants.append(row.privilege ~ ' to ' ~ row.grantee_name) %}
  {% endfor %}
  {{ return(grants) }}
{% endmacro %}

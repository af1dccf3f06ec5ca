{#- PostgreSQL's hooks run in the node's own transaction, so its rows, masks and grants appear together or not at all. -#}

{#- The first run with the hooks takes the relations that dbt's role, or a group of it, owns for dbt's. -#}
{% macro postgres__before_run() %}
  {% set names = [] %}
  {% for node in graph.nodes.values() if node.resource_type in ['model', 'seed', 'snapshot'] and node.relation_name %}
    {% do names.append(bokashi.literal(node.relation_name.split('.', 1)[1])) %}
  {% endfor %}
  {% set body %}
    declare mark text := {{ bokashi.literal(bokashi.pg_built_mark()) }}; row_type regtype;
    begin
      if not exists (select from pg_description where classoid = 'pg_type'::regclass and split_part(description, chr(10), 1) = mark) then
        for row_type in
          select reltype from unnest(array[{{ names | join(', ') }}]::text[]) as name
          cross join parse_ident(name) as parts
          join pg_namespace n on n.nspname = parts[1]
          join pg_class c on (c.relnamespace, c.relname) = (n.oid, parts[2]::name)
          join pg_roles owner on owner.oid = c.relowner
          where (rolname = current_user or (not rolcanlogin and pg_has_role(c.relowner, 'usage'))) and reltype <> 0
        loop
          execute format('comment on type %s is %L', row_type, mark);
        end loop;
      end if;
    end
  {% endset %}
  {{ return('do ' ~ bokashi.literal(body)) }}
{% endmacro %}

{% macro postgres__after_run(results) %}
  {% set missing = [] %}
  {% for result in results if result.status != 'success' and result.node.resource_type == 'model'
    and result.node.config.materialized in ['view', 'materialized_view'] %}
    {% set node = result.node %}
    {% do missing.append(node.schema ~ '.' ~ node.alias) if not bokashi.pg_json(bokashi.pg_oid(node.schema, node.alias), false) %}
  {% endfor %}
  {% do bokashi.warn('these views are missing after this run, and so are their masked views: ' ~ missing | sort | join(', ')
    ~ '. A rebuild drops the views on it, until they are built again.') if missing %}
{% endmacro %}

{% macro postgres__before_build() %}
  {% do bokashi.guard() %}
  {% set briefing, kind = bokashi.required_briefing(), config.get('materialized') %}
  {% if not briefing %}{{ return(none) }}{% endif %}
  {% do bokashi.refuse_shared_grants(briefing) %}
  {% if briefing.is_copy %}{{ return(none) }}{% endif %}
  {% if adapter.dispatch('rename_relation', 'dbt').macro.package_name in ['dbt', 'dbt_postgres'] %}
    {% do bokashi.stop('a build would deadlock with readers. Add to dbt_project.yml: '
      ~ 'dispatch: [{macro_namespace: dbt, search_order: [' ~ project_name ~ ', bokashi, dbt]}]') %}
  {% endif %}
  {% do bokashi.stop('a hook of ' ~ this ~ ' has a GRANT on all tables, which could go round the masks. Move that into the policy\'s roles.')
    if modules.re.search('(?is)\\bgrant\\s[^;]*\\bon\\s+all\\s+tables', (pre_hooks + post_hooks) | map(attribute='sql') | join(';')) %}
  {% set standing = bokashi.standing(briefing) %}
  {% do bokashi.pg_refuse_exposure(briefing) if bokashi.has_secrets(standing) %}
  {#- dbt locks these without a macro that could be overridden. -#}
  {% do bokashi.pg_lock(this, cascades=true) if kind in ['seed', 'materialized_view'] %}
  {% if bokashi.keeps_rows() %}
    {#- dbt may drop the view on the way, and the only record of its masks with it. -#}
    {% set earlier = bokashi.pg_classes_of(this, briefing, standing.columns) %}
    {% do bokashi.run("select set_config('bokashi.classes', " ~ bokashi.literal(tojson(earlier)) ~ ', true)') %}
    {#- Each batch commits, and only the last runs the post-hook. -#}
    {% do bokashi.pg_protect(briefing, standing) if config.get('incremental_strategy') == 'microbatch' and load_relation(this) %}
  {% endif %}
{% endmacro %}

{#- Whatever would open the relation itself where the post-hook cannot close it again. -#}
{% macro pg_refuse_exposure(briefing) %}
  {% set grantees = bokashi.configured_grantees() %}
  {% if config.get('incremental_strategy') == 'microbatch' %}
    {% set sql %}array(
      select case when grantee = 0 then 'public' else pg_get_userbyid(grantee) end
      from pg_default_acl cross join aclexplode(defaclacl)
      where pg_get_userbyid(defaclrole) = current_user and defaclobjtype = 'r' and privilege_type = 'SELECT'
    ){% endset %}
    {% do grantees.extend(bokashi.pg_json(sql)) %}
  {% endif %}
  {% set masked = bokashi.pg_masked_roles(grantees, briefing) %}
  {% do bokashi.stop(this ~ ' may hold personal data, which `grants` or default privileges would show to ' ~ masked | join(', ')
    ~ '. Give them a role of the policy instead.') if masked %}
  {% do bokashi.stop(this ~ ' may hold personal data, and one of its post-hooks has a GRANT, which could go round the masks.'
    ~ ' Move that into the policy\'s roles.') if bokashi.pg_hooks_say('\\bgrant\\s') or bokashi.pg_hooks_call_grant() %}
{% endmacro %}

{#- Whether a post-hook calls a macro that grants rows, however indirectly. -#}
{% macro pg_hooks_call_grant() %}
  {% set named = modules.re.findall('\\w+', post_hooks | map(attribute='sql') | join(' ')) %}
  {% set pending, seen = [], [] %}
  {% for id in model.get('depends_on', {}).get('macros', []) if id.split('.')[-1] in named %}{% do pending.append(id) %}{% endfor %}
  {% for id in pending if id not in seen and id.split('.')[1] not in ['bokashi', 'dbt', 'dbt_postgres'] %}
    {% set found = context.get(id.split('.')[1], {}).get(id.split('.', 2)[2]) %}
    {% do seen.append(id) %}
    {% if found and modules.re.search('(?i)\\bgrant\\s+(select|all)\\b', found.macro.macro_sql) %}{{ return(true) }}{% endif %}
    {% do pending.extend(found.macro.depends_on.macros) if found %}
  {% endfor %}
  {{ return(false) }}
{% endmacro %}

{% macro pg_hooks_say(pattern) %}
  {{ return(true if modules.re.search('(?i)' ~ pattern, post_hooks | map(attribute='sql') | join(' ')) else false) }}
{% endmacro %}

{#- Those among the roles that lack tier raw. -#}
{% macro pg_masked_roles(names, briefing) %}
  {% set literals = [] %}
  {% for name in names | unique(case_sensitive=true) %}{% do literals.append(bokashi.literal(name)) %}{% endfor %}
  {% set sql %}array(
    select name from unnest(array[{{ literals | join(', ') }}]::text[]) as name
    where not exists (
      select from pg_roles where rolname = name and {{ bokashi.pg_is_raw('oid', briefing, 'member') }}
    )
  ){% endset %}
  {{ return(bokashi.pg_json(sql) if literals else []) }}
{% endmacro %}

{% macro postgres__after_build() %}
  {% set briefing = bokashi.required_briefing() %}
  {% do bokashi.pg_mark_built({}) if not briefing or briefing.is_copy %}
  {% do bokashi.pg_protect(briefing, none if briefing.is_copy else bokashi.standing(briefing)) if briefing %}
{% endmacro %}

{#- A relation that no role reads has no masked view to remember its classes. -#}
{% macro pg_mark_built(classes) %}
  {% set secret = dict(classes.items() | rejectattr(1, 'equalto', 'clear')) %}
  {% set mark = bokashi.pg_built_mark() ~ ('\nbokashi classes: ' ~ tojson(secret) if secret else '') %}
  {% do bokashi.run('comment on type ' ~ bokashi.quoted(bokashi.address(this)[1:]) ~ ' is ' ~ bokashi.literal(mark)) %}
{% endmacro %}

{% macro pg_protect(briefing, standing) %}
  {% set _, schema, name = bokashi.address(this) %}
  {% set usual = bokashi.pg_json("array[current_setting('search_path'), set_config('search_path', 'pg_catalog, pg_temp', true)]")[0] %}
  {% set table, view = bokashi.pg_relation(schema, name), bokashi.pg_relation(schema ~ '_masked', name) %}
  {% do bokashi.run("select set_config('search_path', " ~ bokashi.literal(usual) ~ ', true)') %}
  {% set privileges, names = bokashi.privileges(briefing, table.is_view), table.columns | map(attribute='name') | list %}
  {% if briefing.is_copy %}
    {{ return(bokashi.pg_set_rights([schema, name], table, bokashi.direct_grants(briefing, privileges, table.owner), [])) }}
  {% endif %}

  {% set earlier = {} %}
  {% if bokashi.keeps_rows() %}
    {% set noted = bokashi.pg_json("nullif(current_setting('bokashi.classes', true), '')::json") %}
    {% set earlier = noted or bokashi.pg_classes_of(this, briefing, standing.columns) %}
  {% endif %}
  {% set classes = bokashi.classes(standing, names, earlier) %}
  {% do bokashi.explain_classes(standing, classes) %}
  {% do bokashi.pg_mark_built(classes.by_column) %}
  {% set open = [] %}
  {% for name in names if classes.by_column[name] == 'clear' %}{% do open.append('SELECT ' ~ name) %}{% endfor %}
  {% set is_personal = classes.by_column.values() | reject('in', ['clear', 'unclassified']) | list | length > 0 %}

  {% set on_table, on_view = {}, {} %}
  {% for role in briefing.roles %}
    {% set reads, others = 'SELECT' in privileges[role.name], privileges[role.name] | reject('equalto', 'SELECT') | list %}
    {% do on_view.update({role.name: ['SELECT'] if reads else []}) %}
    {% do on_table.update({role.name: privileges[role.name] if role.is_raw else [] if is_personal else others + (open if reads else [])}) %}
  {% endfor %}

  {#- A masked view could not apply its reader's row security. -#}
  {% if table.checks_reader or bokashi.pg_hooks_say('row\\s+level\\s+security|security_invoker') %}
    {% do bokashi.pg_drop_masked_view(this) %}
  {% elif not bokashi.pg_needs_view(classes.by_column, on_view.items() | selectattr(1) | map('first') | list, view, briefing) %}
    {% do bokashi.pg_lock(this) if view %}
    {% do bokashi.pg_drop_masked_view(this) if view %}
  {% else %}
    {% do bokashi.pg_require_view_rights(schema ~ '_masked', briefing) %}
    {% do bokashi.pg_write_view(table, view, bokashi.pg_definition(table, classes.by_column, briefing)) %}
    {% set view = bokashi.pg_relation(schema ~ '_masked', name) %}
    {% set everyone = view.rights | map(attribute='grantee') | list %}
    {% do bokashi.pg_set_rights([schema ~ '_masked', name], view, bokashi.direct_grants(briefing, on_view, view.owner), everyone) %}
  {% endif %}

  {% set own, readers = briefing.roles | map(attribute='name') | list, [] %}
  {% for it in table.rights if open | length < names | length
    and it.grantee not in own and it.privilege in ['SELECT', 'TRIGGER'] and it.right not in open %}
    {% do readers.append(it.grantee) %}
  {% endfor %}
  {% set outsiders = bokashi.pg_masked_roles(readers, briefing) %}
  {% do bokashi.warn('revoked the grants on ' ~ this ~ ' to ' ~ outsiders | join(', ') ~ ', which would go round its masks.') if outsiders %}
  {% do bokashi.pg_set_rights([schema, name], table, bokashi.direct_grants(briefing, on_table, table.owner), outsiders) %}
{% endmacro %}

{% macro pg_require_view_rights(schema, briefing) %}
  {% set sql %}(
    select has_schema_privilege(oid, 'create') and {{ bokashi.pg_is_raw('current_user', briefing, 'usage') }}
    from pg_namespace where nspname = {{ bokashi.literal(schema) }}
  ){% endset %}
  {% do bokashi.stop('dbt\'s role cannot make masked views in ' ~ schema ~ '. In the policy, give it `tier: raw` and `create` for'
    ~ ' the schema of ' ~ this ~ ', and run `bokashi apply`.') if not bokashi.pg_json(sql) %}
{% endmacro %}

{#- Gives each role in `wanted` exactly those rights, and takes all from the `others`. -#}
{% macro pg_set_rights(path, relation, wanted, others) %}
  {% set revokes, grants = [], [] %}
  {% for role in (wanted | list + others) | unique(case_sensitive=true) %}
    {% set rights = wanted.get(role, []) %}
    {% set held = relation.rights | selectattr('grantee', 'equalto', role) | map(attribute='right') | list %}
    {% if set(held) != set(rights) %}
      {% set grantee = 'public' if role == 'public' else bokashi.quoted(role) %}
      {% do revokes.append('revoke all on ' ~ bokashi.quoted(path) ~ ' from ' ~ grantee ~ ' cascade') if held %}
      {% set given = [] %}
      {% for right in rights %}
        {% do given.append('SELECT (' ~ bokashi.quoted(right[7:]) ~ ')' if right.startswith('SELECT ') else right) %}
      {% endfor %}
      {% do grants.append('grant ' ~ given | join(', ') ~ ' on ' ~ bokashi.quoted(path) ~ ' to ' ~ grantee) if given %}
    {% endif %}
  {% endfor %}
  {#- REVOKE takes no lock, and a reader who had passed the check could still see the new rows. -#}
  {% do bokashi.pg_lock(this) if revokes %}
  {% do bokashi.run((revokes + grants) | join(';\n')) if revokes or grants %}
{% endmacro %}

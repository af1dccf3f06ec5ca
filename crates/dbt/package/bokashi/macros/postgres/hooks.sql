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
  {#- dbt would only refresh a materialized view that reads a relation which is no longer written. -#}
  {% set models = bokashi.pg_view_models() %}
  {% for name in (bokashi.pg_views_left_behind(false) if models else []) | map('join', '.') | map('lower') if name in models %}
    {% set relation = adapter.get_relation(models[name].database, models[name].schema, models[name].alias) %}
    {% if relation and relation.is_materialized_view %}
      {% do adapter.cache_dropped(relation) %}
      {% do bokashi.pg_remind_dbt_of(bokashi.pg_views_on(*bokashi.address(relation)[1:], auto_begin=false)) %}
    {% endif %}
  {% endfor %}
  {{ return('do ' ~ bokashi.literal(body)) }}
{% endmacro %}

{% macro postgres__after_run(results) %}
  {% do bokashi.pg_sweep() %}
  {% set behind = bokashi.pg_views_left_behind(false) | map('join', '.') | unique | sort %}
  {% set message = 'these views go on showing earlier rows until they are built: ' ~ behind | join(', ') ~ '.' %}
  {% set is_green = not results | selectattr('status', 'in', ['error', 'fail', 'skipped']) | list %}
  {% set built_on = bokashi.memory().builds.values() | selectattr('views') | sum(attribute='views', start=[]) if behind %}
  {% if behind and is_green and built_on | map('join', '.') | select('in', behind) | list %}
    {% do bokashi.stop(message) %}
  {% elif behind %}
    {% do bokashi.warn(message) %}
  {% endif %}
{% endmacro %}

{% macro postgres__before_build() %}
  {% set _, schema, name = bokashi.address(this) %}
  {% set memory, build = bokashi.memory(), bokashi.pg_look_before(schema, name) %}
  {% do memory.builds.update({schema ~ '.' ~ name: build}) %}
  {% do bokashi.guard() %}
  {#- The post-hook reads it anew, and has the last word. -#}
  {% set hook_config = memory.hook_configs.get(this.database) or bokashi.pg_new_hook_config() %}
  {% set kind, old = config.get('materialized'), build.old %}
  {% if not hook_config %}
    {% do memory.builds.pop(schema ~ '.' ~ name) %}
    {{ return(none) }}
  {% endif %}
  {% do bokashi.require_fitting_settings(hook_config) %}
  {% do bokashi.hold('the package and the last `bokashi apply` differ on `masked_schemas`. Run `bokashi dbt package` and `bokashi apply`')
    if hook_config.get('masked_schemas', {}) != memory.policy.masked_schemas %}
  {% if adapter.dispatch('rename_relation', 'dbt').macro.package_name in ['dbt', 'dbt_postgres'] %}
    {% do bokashi.stop('a build would deadlock with readers. Add to dbt_project.yml: '
      ~ 'dispatch: [{macro_namespace: dbt, search_order: [' ~ project_name ~ ', bokashi, dbt]}]') %}
  {% endif %}
  {% do bokashi.pg_begin() if not build.is_atomic %}
  {% do build.update({'name': model.name, 'keeps_views': old and not bokashi.pg_may_drop_views(model.name), 'retagged': []}) %}
  {% do build.update({'views': bokashi.pg_views_on(schema, name) if old and old.has_other_views else []}) %}
  {% do bokashi.pg_require_classes(build, hook_config) if not hook_config.is_copy %}

  {#- dbt locks and drops these without a macro that could be overridden. -#}
  {% do bokashi.pg_lock(this, 'all') if kind in ['seed', 'materialized_view'] %}
  {% if kind == 'materialized_view' and old and old.kind == 'm' and not bokashi.keeps_rows()
    and (load_relation(this) or not bokashi.postgres__occupant(this).foreign) %}
    {% do bokashi.run('do ' ~ bokashi.literal(bokashi.pg_releasing(old.oid, cascades=not build.keeps_views))) %}
  {% endif %}
  {#- Each batch commits, and only the last runs the post-hook. -#}
  {% if config.get('incremental_strategy') == 'microbatch' and bokashi.keeps_rows() %}
    {% do bokashi.pg_protect(build) %}
  {% endif %}
{% endmacro %}

{% macro pg_new_hook_config(comments=none) %}
  {% set hook_config = bokashi.required_hook_config(comments) %}
  {% do bokashi.memory().hook_configs.update({this.database: hook_config}) %}
  {{ return(hook_config) }}
{% endmacro %}

{#- With `autocommit`, dbt may leave out BEGIN and COMMIT. The hooks then send them. -#}
{% macro pg_begin() %}
  {% if config.get('incremental_strategy') == 'microbatch'
    or config.get('materialized') not in ['table', 'view', 'incremental', 'materialized_view', 'seed', 'snapshot'] %}
    {% do bokashi.hold('its rows would be committed before its masks. Take `autocommit: true` out of the profile') %}
  {% endif %}
  {% do bokashi.run('begin') %}
{% endmacro %}

{#- Stops the node unless it can be masked, and notes what the post-hook needs of the relation as it was. -#}
{% macro pg_require_classes(build, hook_config) %}
  {% set own, old, keeps_rows = bokashi.standing(hook_config), build.old, bokashi.keeps_rows() %}
  {% set labels, has_secrets = own.columns, bokashi.has_secrets(own) %}
  {% do bokashi.pg_refuse_exposure(hook_config) if has_secrets or bokashi.pg_filters(hook_config) %}
  {% set is_known = not old or not old.names | map('lower') | reject('in', labels) | list %}
  {% set has_record = old and (keeps_rows or not is_known or (has_secrets and old.has_other_views)) %}
  {% set earlier, readable = bokashi.pg_classes_of(this, hook_config, labels) if has_record else {}, [] %}
  {% for name in (old.names if has_record else []) %}
    {% set was, new = earlier.get(name, 'clear'), labels.get(name | lower) %}
    {% do readable.append(name) if was not in ['derived', 'unclassified'] and not was.startswith('hidden:') %}
    {% do build.retagged.append(name) if new and new not in ['clear', was] %}
  {% endfor %}
  {% do build.update({'own': own, 'readable': readable}) %}
  {% do build.update({'origins': bokashi.require_fitting_rows(own, earlier) if keeps_rows or own.origins else {}}) %}
{% endmacro %}

{#- Whatever would open the relation itself where the post-hook cannot close it again. -#}
{% macro pg_refuse_exposure(hook_config) %}
  {% set grantees = bokashi.configured_grantees() %}
  {% if config.get('incremental_strategy') == 'microbatch' %}
    {% set sql %}array(
      select case when grantee = 0 then 'public' else pg_get_userbyid(grantee) end
      from pg_default_acl cross join aclexplode(defaclacl)
      where pg_get_userbyid(defaclrole) = current_user and defaclobjtype = 'r' and privilege_type = 'SELECT'
    ){% endset %}
    {% do grantees.extend(bokashi.pg_json(sql)) %}
  {% endif %}
  {% set masked = bokashi.pg_masked_roles(grantees, hook_config) %}
  {% do bokashi.stop(this ~ ' may hold personal data, which `grants` or default privileges would show to ' ~ masked | join(', ')
    ~ '. Give them a role of the policy instead.') if masked %}
{% endmacro %}

{% macro pg_hooks_say(pattern) %}
  {{ return(true if modules.re.search('(?i)' ~ pattern, post_hooks | map(attribute='sql') | join(' ')) else false) }}
{% endmacro %}

{#- Those among the roles that lack tier raw. -#}
{% macro pg_masked_roles(names, hook_config) %}
  {% if not names %}{{ return([]) }}{% endif %}
  {% set literals = [] %}
  {% for name in names | unique(case_sensitive=true) %}{% do literals.append(bokashi.literal(name)) %}{% endfor %}
  {% set sql %}array(
    select name from unnest(array[{{ literals | join(', ') }}]::text[]) as name
    where not exists (
      select from pg_roles where rolname = name and {{ bokashi.pg_is_raw('oid', hook_config) }}
    )
  ){% endset %}
  {{ return(bokashi.pg_json(sql)) }}
{% endmacro %}

{% macro postgres__after_build() %}
  {% set build = bokashi.pg_build_of(this) %}
  {% if not build %}
    {% do bokashi.stop(this ~ ' lacks the pre-hook `bokashi.before_build()`.') if bokashi.required_hook_config() %}
    {{ return(bokashi.run(bokashi.pg_marking({}, {}))) }}
  {% endif %}
  {% do model.update({'bokashi_queue': []}) %}
  {% do bokashi.pg_hand_over_views(build) if build.keeps_views and build.old.has_other_views %}
  {% do bokashi.pg_protect(build) %}
  {% if build.keeps_views %}
    {% set unless = 'replaced.oid = ' ~ bokashi.pg_oid(*bokashi.address(this)[1:]) %}
    {% do bokashi.run('do ' ~ bokashi.literal(bokashi.pg_releasing(build.old.oid, unless))) %}
  {% endif %}
  {% do bokashi.run('commit') if not build.is_atomic %}
  {% set queue = model.pop('bokashi_queue') %}
  {% do bokashi.run(queue | join(';\n')) if queue %}
  {% do build.update({'is_done': true}) %}
  {% do bokashi.memory().up_to_date.update({model.unique_id: true}) %}
{% endmacro %}

{#- A relation that no role reads has no masked view to remember its classes. -#}
{% macro pg_marking(classes, origins) %}
  {% set secret = dict(classes.items() | rejectattr(1, 'equalto', 'clear')) %}
  {% set mark = bokashi.pg_built_mark() ~ ('\nbokashi classes: ' ~ tojson(secret) if secret else '')
    ~ ('\nbokashi origins: ' ~ tojson(origins) if origins else '') %}
  {{ return('comment on type ' ~ bokashi.quoted(bokashi.address(this)[1:]) ~ ' is ' ~ bokashi.literal(mark)) }}
{% endmacro %}

{% macro pg_protect(build) %}
  {% set _, schema, name = bokashi.address(this) %}
  {#- With this path, a type's name has its schema unless it is built in. -#}
  {% set sql %}
    select set_config('bokashi.search_path', current_setting('search_path'), true), set_config('search_path', 'pg_catalog, pg_temp', true);
    select json_build_array(array({{ bokashi.pg_relations([schema, bokashi.pg_view_schema(schema)], name) }}), {{ bokashi.pg_role_comments() }},
      (select has_schema_privilege(oid, 'create') from pg_namespace where nspname = {{ bokashi.literal(bokashi.pg_view_schema(schema)) }}),
      array(select rolname from pg_roles where pg_has_role(oid, 'usage')))::text as json
  {% endset %}
  {% set relations, comments, may_create, own_roles = fromjson(bokashi.rows(sql)[0].json) %}
  {% set table, view = relations %}
  {#- `apply` may have run since the pre-hook. -#}
  {% set hook_config = bokashi.pg_new_hook_config(comments) %}
  {% do bokashi.hold('the policy was taken out of its database during the build') if not hook_config %}
  {% do bokashi.require_applied_tags(hook_config) if not hook_config.is_copy %}
  {% set privileges, names = bokashi.privileges(hook_config, table.is_view), table.columns | map(attribute='name') | list %}
  {% set classes = {} if hook_config.is_copy else bokashi.classes(build.own, names, build.readable) %}
  {% do bokashi.run("select set_config('search_path', current_setting('bokashi.search_path'), true);\n"
    ~ bokashi.pg_marking(classes, build.origins)) %}
  {% if hook_config.is_copy %}
    {{ return(bokashi.pg_set_rights([schema, name], table, bokashi.direct_grants(hook_config, privileges, table.owner), [])) }}
  {% endif %}

  {% set open = [] %}
  {% for name in names if classes[name] == 'clear' %}{% do open.append('SELECT ' ~ name) %}{% endfor %}
  {% set is_personal = classes.values() | reject('in', ['clear', 'unclassified']) | list | length > 0 %}

  {% do bokashi.require_row_rules(hook_config) if hook_config.rows %}
  {% set on_table, on_view, filters = {}, {}, bokashi.pg_filters(hook_config) %}
  {% for role in hook_config.roles %}
    {% set reads, others = 'SELECT' in privileges[role.name], privileges[role.name] | reject('equalto', 'SELECT') | list %}
    {% do on_view.update({role.name: ['SELECT'] if reads else []}) %}
    {% do on_table.update({role.name: privileges[role.name] if role.is_raw
      else ([] if is_personal else others) + (open if reads else [])}) %}
    {% do on_table.update({role.name: []}) if filters and reads and 'all' not in bokashi.row_filters(hook_config, schema, name, role.name) %}
  {% endfor %}

  {#- A masked view could not apply its reader's row security. -#}
  {% if table.checks_reader or bokashi.pg_hooks_say('row\\s+level\\s+security|security_invoker') %}
    {% do bokashi.pg_drop_masked_view(this) %}
  {% elif not filters and not bokashi.pg_needs_view(classes, on_view.items() | selectattr(1) | map('first') | list, view, hook_config) %}
    {% do bokashi.pg_lock(this) if view %}
    {% do bokashi.pg_drop_masked_view(this) if view %}
  {% else %}
    {% set carriers = bokashi.carriers(hook_config) %}
    {% do bokashi.stop('dbt\'s role cannot make masked views in ' ~ bokashi.pg_view_schema(schema) ~ '. In the policy, give it `tier: raw` and'
      ~ ' `create` for the schema of ' ~ this ~ ', and run `bokashi apply`.') if not (may_create and carriers[0] | select('in', own_roles) | list) %}
    {% set definition = bokashi.pg_definition(table, classes, hook_config, carriers, filters) %}
    {% do bokashi.pg_write_view(table, view, definition) %}
    {% do bokashi.pg_describe_view(names) %}
    {#- A view that was only replaced has kept its grants. -#}
    {% set is_kept = view and view.columns | map(attribute='name') | list == names
      and view.columns | map(attribute='declared') | list == definition.columns | map('last') | list %}
    {% set view = view if is_kept else bokashi.pg_relation(bokashi.pg_view_schema(schema), name) %}
    {% set everyone = view.rights | map(attribute='grantee') | list %}
    {% set wanted = bokashi.direct_grants(hook_config, on_view, view.owner) %}
    {% for carrier in bokashi.pg_borrowers(hook_config) %}{% do wanted.update({carrier: ['SELECT']}) %}{% endfor %}
    {% do bokashi.pg_set_rights([bokashi.pg_view_schema(schema), name], view, wanted, everyone) %}
  {% endif %}

  {% set own, readers = hook_config.roles | map(attribute='name') | list, [] %}
  {% for it in table.rights if (filters or open | length < names | length)
    and it.grantee not in own and it.privilege in ['SELECT', 'TRIGGER'] and (filters or it.right not in open) %}
    {% do readers.append(it.grantee) %}
  {% endfor %}
  {% set outsiders = readers | unique(case_sensitive=true) | list if filters else bokashi.pg_masked_roles(readers, hook_config) %}
  {% do bokashi.warn('revoked the grants on ' ~ this ~ ' to ' ~ outsiders | join(', ') ~ ', which would go round its masks.') if outsiders %}
  {% do bokashi.pg_set_rights([schema, name], table, bokashi.direct_grants(hook_config, on_table, table.owner), outsiders) %}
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
        {% do given.append('SELECT ("' ~ right[7:].replace('"', '""') ~ '")' if right[:7] == 'SELECT ' else right) %}
      {% endfor %}
      {% do grants.append('grant ' ~ given | join(', ') ~ ' on ' ~ bokashi.quoted(path) ~ ' to ' ~ grantee) if given %}
    {% endif %}
  {% endfor %}
  {#- REVOKE takes no lock, and a reader who had passed the check could still see the new rows. -#}
  {% do bokashi.pg_lock(this) if revokes %}
  {% do bokashi.run((revokes + grants) | join(';\n')) if revokes or grants %}
{% endmacro %}

{#- A test that stores its failures runs no hooks, and default privileges would show what it found. -#}
{% macro postgres__get_create_sql(relation, sql) %}
  {{ dbt.default__get_create_sql(relation, sql) }}
  {% set hook_config = bokashi.hook_config() if adapter.type() == 'postgres' and model.resource_type == 'test' %}
  {% set frozen = bokashi.memory().frozen.nodes if hook_config and not hook_config.is_copy %}
  {% for id in model.depends_on.nodes if frozen is defined and (id not in frozen or hook_config.rows or bokashi.has_secrets(frozen[id])) %}
    {% set body %}
      declare holder text; stored regclass := {{ bokashi.literal(relation.include(database=false) | string) }};
      begin
        for holder in
          select distinct case when grantee = 0 then 'public' else grantee::regrole::text end
          from pg_class cross join aclexplode(relacl) where oid = stored and grantee <> relowner
            and (grantee = 0 or not {{ bokashi.pg_is_raw('grantee', hook_config) }})
        loop
          execute format('revoke all on %s from %s', stored, holder);
        end loop;
      end
    {% endset %}
    ; do {{ bokashi.literal(body) }};
    {% break %}
  {% endfor %}
{% endmacro %}

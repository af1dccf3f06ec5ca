{#- Reads PostgreSQL's catalog. -#}

{% macro pg_json(expression, auto_begin=true) %}
  {{ return(fromjson(bokashi.rows('select to_json(' ~ expression ~ ')::text as json', auto_begin)[0].json or 'null')) }}
{% endmacro %}

{#- It looks in the catalog, because naming a relation in a closed schema is an error. -#}
{% macro pg_oid(schema, name) -%}
  (select c.oid from pg_class c join pg_namespace n on n.oid = c.relnamespace
    where (n.nspname, c.relname) = ({{ bokashi.literal(schema) }}, {{ bokashi.literal(name) }}))
{%- endmacro %}

{#- The comment on a relation's row type, which `persist_docs` leaves alone. -#}
{% macro pg_built_mark() %}{{ return('bokashi: built by the dbt project ' ~ project_name) }}{% endmacro %}

{#- None if there is no such relation. A right is a privilege, or that and a column. -#}
{% macro pg_relation(schema, name) %}{{ return(bokashi.pg_json('(' ~ bokashi.pg_relations([schema], name) ~ ')')) }}{% endmacro %}

{#- A row for the relation of this name in each schema. One query for several costs the server less. -#}
{% macro pg_relations(schemas, name) %}
  select (
    select json_build_object(
      'oid', c.oid::bigint,
      'is_view', c.relkind in ('v', 'm'),
      'owner', pg_get_userbyid(c.relowner),
      'comment', (select description from pg_description where (objoid, classoid, objsubid) = (c.oid, c.tableoid, 0)),
      'checks_reader', c.relrowsecurity or exists (
        select from pg_options_to_table(c.reloptions)
        where case when option_name = 'security_invoker' then option_value::boolean end
      ),
      'digest', {{ bokashi.pg_view_digest() }},
      'reads', array(
        select refobjid::bigint from pg_depend
        where classid = 'pg_rewrite'::regclass and objid = r.oid and refclassid = 'pg_class'::regclass
      ),
      'rights', array(
        select json_build_object(
          'grantee', case when grantee = 0 then 'public' else pg_get_userbyid(grantee) end,
          'privilege', privilege_type,
          'right', concat_ws(' ', privilege_type, attname)
        )
        from (
          select null::name as attname, c.relacl as acl
          union all
          select attname, attacl from pg_attribute where attrelid = c.oid and not attisdropped
        ) as lists
        cross join aclexplode(case when cardinality(acl) > 0 then acl end)
        where grantee <> c.relowner
      ),
      'columns', array({{ bokashi.pg_columns('c.oid') }})
    )
    from pg_class c left join pg_rewrite r on r.ev_class = c.oid and r.ev_type = '1'
    where c.relnamespace = (select oid from pg_namespace where nspname = wanted) and c.relname = {{ bokashi.literal(name) }}
  )
  from unnest(array[{% for it in schemas %}{{ ', ' if not loop.first }}{{ bokashi.literal(it) }}{% endfor %}]::name[])
    with ordinality as schemas(wanted, place)
  order by place
{% endmacro %}

{#- Of the view `c` with the rule `r`. bokashi computes the same, to notice later edits. -#}
{% macro pg_view_digest() -%}
  left(encode(sha256(textsend(r.ev_action::text || coalesce(c.reloptions::text, ''))), 'hex'), 32)
{%- endmacro %}

{#- Follows each column's type through domains and arrays, down to that of one element. -#}
{% macro pg_columns(oid) %}
  with recursive steps as (
    select attnum, attname, attcollation, format_type(atttypid, atttypmod) as declared, atttypid as type, atttypmod as modifier,
      false as is_array
    from pg_attribute where attrelid = {{ oid }} and attnum > 0 and not attisdropped
    union all
    select attnum, attname, attcollation, declared, case when typtype = 'd' then typbasetype else typelem end,
      case when typtype = 'd' then typtypmod else modifier end, is_array or typtype <> 'd'
    from steps, lateral (select * from pg_type where oid = type offset 0) as t where typtype = 'd' or typinput = 'array_in'::regproc
  )
  select json_build_object(
    'name', attname,
    'declared', declared,
    'element', format_type(t.oid, modifier),
    'brackets', case when is_array then '[]' else '' end,
    'is_built_in', typnamespace = 'pg_catalog'::regnamespace,
    'is_citext', typname = 'citext' and typtype = 'b',
    'is_nondeterministic', exists (select from pg_collation where oid = attcollation and not collisdeterministic),
    'labels', array(select enumlabel from pg_enum where typtype = 'e' and enumtypid = t.oid order by enumsortorder)
  )
  from steps, lateral (select * from pg_type where oid = type offset 0) as t
  where typtype <> 'd' and typinput <> 'array_in'::regproc
  order by attnum
{% endmacro %}

{#- The relation and the views built on it, with the farthest first, which is the order in which readers lock them. -#}
{% macro pg_dependents(oid, depth) %}
  with recursive built(oid, depth) as (
    select {{ oid }}, 0
    union
    select r.ev_class, depth + 1
    from built
    join pg_depend d on (d.classid, d.refclassid, d.refobjid) = ('pg_rewrite'::regclass, 'pg_class'::regclass, built.oid)
    join pg_rewrite r on r.oid = d.objid and r.ev_class <> built.oid and r.ev_type = '1'
    where depth < {{ depth }}
  )
  select c.oid, n.nspname, c.relname, c.relkind, c.relowner, max(depth) as depth,
    pg_has_role(c.relowner, 'usage') and has_schema_privilege(n.oid, 'usage') as is_own
  from built join pg_class c using (oid) join pg_namespace n on n.oid = c.relnamespace
  group by c.oid, n.oid, n.nspname, c.relname, c.relkind, c.relowner
  order by 5 desc, 1
{% endmacro %}

{#- Each as its schema and name. -#}
{% macro pg_views_on(schema, name, auto_begin=true) %}
  {% set dependents = bokashi.pg_dependents(bokashi.pg_oid(schema, name), 100) %}
  {{ return(bokashi.pg_json('array(select array[nspname, relname] from (' ~ dependents ~ ') as d where depth > 0)', auto_begin)) }}
{% endmacro %}

{#- `is_atomic` says whether a transaction began before this statement. `old` is what the node is to replace or add to. -#}
{% macro pg_look_before(schema, name) %}
  {% set sql %}json_build_object('is_atomic', now() <> statement_timestamp(), 'old', (
    select json_build_object(
      'oid', old.oid::bigint,
      'kind', old.relkind,
      'owner', pg_get_userbyid(old.relowner),
      'mark', (select description from pg_description where (objoid, classoid) = (old.reltype, 'pg_type'::regclass)),
      'names', array(select attname from pg_attribute where attrelid = old.oid and attnum > 0 and not attisdropped),
      'has_other_views', exists (
        select from {{ bokashi.pg_direct_views('old.oid') }} and (nspname, relname) <> ({{ bokashi.literal(bokashi.pg_view_schema(schema)) }}, old.relname)
      )
    )
    from pg_class old where old.oid = {{ bokashi.pg_oid(schema, name) }}
  )){% endset %}
  {{ return(bokashi.pg_json(sql)) }}
{% endmacro %}

{% macro postgres__occupant(relation) %}
  {% set _, schema, name = bokashi.address(relation) %}
  {% set found = (bokashi.memory().builds.get(schema ~ '.' ~ name) or bokashi.pg_look_before(schema, name)).old %}
  {% set is_foreign = found and (found.mark or '').split('\n')[0] != bokashi.pg_built_mark() %}
  {{ return({'foreign': 'dbt did not build (' ~ found.owner ~ ' owns it)' if is_foreign else none}) }}
{% endmacro %}

{% macro postgres__grants_at_stake(relation) %}
  {% set found, grants = bokashi.pg_relation(*bokashi.address(relation)[1:]), [] %}
  {% for it in (found.rights if found else []) %}{% do grants.append(it.privilege ~ ' to ' ~ it.grantee) %}{% endfor %}
  {{ return(grants | unique | list) }}
{% endmacro %}

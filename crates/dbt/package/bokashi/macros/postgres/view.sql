{#- The masked view, with the values and the marks that `bokashi apply` would give it. -#}

{% macro pg_view_schema(schema) %}{{ return(bokashi.memory().policy.masked_schemas.get(schema, schema ~ '_masked')) }}{% endmacro %}

{#- The classes that its masked view stands for, or else those of its last build. `apply` records only masks, so those are compared. -#}
{% macro pg_classes_of(relation, hook_config, labels) %}
  {% set _, schema, table = bokashi.address(relation) %}
  {% set of_view, of_type = bokashi.pg_json("array[obj_description(" ~ bokashi.pg_oid(bokashi.pg_view_schema(schema), table) ~ ", 'pg_class'), "
    ~ "(select obj_description(reltype, 'pg_type') from pg_class where oid = " ~ bokashi.pg_oid(schema, table) ~ ')]') %}
  {% set mark = bokashi.marked(of_view, 'bokashi masks: ') %}
  {% set built = bokashi.marked(of_type, 'bokashi classes: ') %}
  {% set classes = {} if mark else built %}
  {% for name, masks in mark.get('masks', {}).items() %}
    {#- Two tags may differ only at a tier that no role has, and at which a copy is made. -#}
    {% set label = built[name] if hook_config.masks.get(built.get(name)) == masks else labels.get(name | lower) %}
    {% do classes.update({name: label if hook_config.masks.get(label) == masks else 'derived'}) %}
  {% endfor %}
  {{ return(dict(classes, **mark.get('hidden', {}))) }}
{% endmacro %}

{#- Whether the mask of an enum's label is text that is none of its labels. `redact` keeps one that cannot be someone's. -#}
{% macro pg_relabels(column, mask) %}
  {% if not column.labels or mask.by %}{{ return(false) }}{% endif %}
  {% if mask.name == 'when' %}{{ return(bokashi.pg_relabels(column, mask.branches[0]) or bokashi.pg_relabels(column, mask.branches[1])) }}{% endif %}
  {% if mask.name != 'redact' %}{{ return(mask.name in ['partial', 'email', 'fake'] or mask.digits > 0) }}{% endif %}
  {% set first = column.labels[0] %}
  {% set weight = modules.re.findall('[0-9]|[^\\W\\d_]', first) | length + modules.re.findall('(?=[^\\x00-\\u2e7f])[^\\W\\d_]', first) | length %}
  {{ return(not (weight < 3 or first in '01234567890'
    or first | lower in 'male female other unknown none null n/a yes true false 男性 女性 その他 不明 未設定'.split())) }}
{% endmacro %}

{#- What a tier gets of a column. None if the package has no such mask for its type. -#}
{% macro pg_masked(column, mask, table, hook_config, templates) %}
  {% if mask.name == 'when' %}{{ return(bokashi.pg_conditional(column, mask, table, hook_config, templates)) }}{% endif %}
  {% set name, key = bokashi.quoted(column.name), bokashi.quoted(hook_config.key) %}
  {% set by = table.columns | selectattr('name', 'in', [(mask.by or '').strip('`')]) | first
    or table.columns | selectattr('name', 'in', [(mask.by or '') | lower]) | first %}
  {% if mask.by and not by %}{{ return(none) }}{% endif %}
  {% set type, value = bokashi.type_name(column.element)[0] if column.is_built_in else '', name %}
  {% set constant = column.labels | first if mask.name == 'redact' else mask.constant %}
  {% set is_relabelled = bokashi.pg_relabels(column, mask) %}
  {% if mask.name == 'sql' %}
    {#- An error's message may quote the raw value, so a function catches it. The first branch is only there to be checked. -#}
    {% set function, type = hook_config.get('functions', {}).get(mask.id), column.element ~ column.brackets %}
    {% set sql = bokashi.filled(templates, mask, 'text', 'text', name, '', key) %}
    {{ return('case when false then cast(' ~ sql ~ ' as ' ~ type ~ ') else ' ~ bokashi.quoted(function) ~ '(cast(' ~ name ~ ' as '
      ~ type ~ '), ' ~ bokashi.quoted(bokashi.address(this)[2]) ~ '.*) end' if sql and function else none) }}
  {% elif column.is_citext %}
    {#- Values that are equal as citext stay equal. -#}
    {% set value = 'cast(' ~ ('lower(cast(' ~ name ~ ' as text))' if mask.digits else name) ~ ' as text' ~ column.brackets ~ ')' %}
  {% elif is_relabelled %}
    {% set value = 'cast(' ~ name ~ ' as text' ~ column.brackets ~ ')' %}
  {% elif constant and not column.brackets and type ~ column.brackets not in templates.get(mask.id, {})
    and not type.startswith('decimal') and (not column.labels or constant in column.labels) %}
    {{ return('case when num_nulls(' ~ name ~ ') = 0 then cast(' ~ bokashi.literal(constant) ~ ' as ' ~ column.element ~ ') end') }}
  {% endif %}
  {% set sizes = modules.re.findall('-?\\d+', type) | map('int') | list if type.startswith('decimal(') else [] %}
  {% set type = 'text' if column.is_citext or is_relabelled else 'other' if not type else column.element if not sizes
    else 'decimal(38,0)' if mask.name == 'permute' and sizes[0] >= 19 and sizes[1] == 0 else 'decimal' %}
  {% set by_type = ('text' if by.is_citext else by.element) if by else 'text' %}
  {% set sql = bokashi.filled(templates, mask, type ~ column.brackets, by_type, name if column.is_nondeterministic else value,
    bokashi.quoted(by.name if by else ''), key) %}
  {% if sql and column.is_nondeterministic %}
    {#- Such a collation refuses any search in a text. -#}
    {{ return('(select ' ~ sql ~ ' from (select ' ~ value ~ ' collate "default" as ' ~ name ~ ') as as_text)') }}
  {% endif %}
  {% if sql and sizes and mask.name == 'bucket' %}
    {#- Rounding down must not leave the column's range. -#}
    {% set least = '-' ~ '9' * sizes[0] ~ 'e' ~ -sizes[1] %}
    {{ return(none if column.brackets else 'case when ' ~ sql ~ ' < ' ~ least ~ ' then ' ~ least ~ ' else ' ~ sql ~ ' end') }}
  {% endif %}
  {{ return(sql) }}
{% endmacro %}

{% macro pg_conditional(column, mask, table, hook_config, templates) %}
  {% set type, values = ('text' if bokashi.pg_relabels(column, mask) else column.element) ~ column.brackets, [] %}
  {% for branch in mask.branches %}
    {% set value = {'keep': bokashi.quoted(column.name), 'nullify': 'null'}.get(branch.name)
      or bokashi.pg_masked(column, branch, table, hook_config, templates) %}
    {% if not value %}{{ return(none) }}{% endif %}
    {% do values.append('cast(' ~ value ~ ' as ' ~ type ~ ')') %}
  {% endfor %}
  {% set condition = bokashi.pg_condition(mask['if'], table, hook_config) %}
  {{ return('case when ' ~ condition ~ ' then ' ~ values[0] ~ ' else ' ~ values[1] ~ ' end' if condition else values[mask.stricter]) }}
{% endmacro %}

{#- For each tier in use, what it gets of the column. None if some tier's mask cannot be had. -#}
{% macro pg_values(column, label, table, hook_config, policy, templates) %}
  {% set values = [bokashi.quoted(column.name)] %}
  {% for tier, _ in hook_config.tiers[1:] %}
    {% set applied = hook_config.masks.get(label, {}).get(tier, {}).get('mask') %}
    {% set mask = policy.tags.get(label, {}).get('masks', {}).get(tier) %}
    {% do values.append(values[0] if applied == 'keep' else 'null' if applied == 'nullify'
      else bokashi.pg_masked(column, mask, table, hook_config, templates) if mask and mask.id == applied else none) %}
  {% endfor %}
  {{ return(none if none in values else values) }}
{% endmacro %}

{% macro pg_holds_any(carriers, hook_config, is_first=true) %}
  {#- Never true. It takes a lock, and only then does a prepared statement in an open transaction learn of a lost role. -#}
  {% set tests = ["pg_relation_is_updatable('pg_catalog.pg_am', false) < 0"] if is_first else [] %}
  {% for role in carriers %}
    {% do tests.append('pg_has_role(to_regrole(' ~ bokashi.literal(bokashi.quoted(role)) ~ ")::oid, 'USAGE')") %}
  {% endfor %}
  {% set lent = [] %}
  {% for role in carriers if role in hook_config.get('lent', []) %}{% do lent.append(bokashi.literal(role)) %}{% endfor %}
  {% do tests.append('bokashi_access.lends(current_user, array[' ~ lent | join(', ') ~ ']::name[])') if lent %}
  {{ return(tests | join(' or ')) }}
{% endmacro %}

{#- Gives the position of the reader's tier. It runs once for a query, and a role that is gone gives NULL. -#}
{% macro pg_tier_of_reader(carriers, hook_config, of_tag=none) %}
  {% set branches = [] %}
  {% for roles in carriers %}
    {% do branches.append('when ' ~ bokashi.pg_holds_any(roles + (of_tag[loop.index0] if of_tag else []), hook_config, loop.first) ~ ' then ' ~ loop.index0) %}
  {% endfor %}
  {{ return('(select case ' ~ branches | join('\n') ~ ' end)') }}
{% endmacro %}

{#- SQL that says whether the role with this OID has tier `raw` on this relation. -#}
{% macro pg_is_raw(role, hook_config) %}
  {% set tests = [] %}
  {% for carrier in bokashi.carriers(hook_config)[0] %}
    {% do tests.append('pg_has_role(' ~ role ~ ', ' ~ bokashi.literal(carrier) ~ ", 'member')") %}
  {% endfor %}
  {{ return('(' ~ tests | join(' or ') ~ ')') }}
{% endmacro %}

{#- A view keeps its table from being altered, so one with no secrets that all its readers read whole has none. -#}
{% macro pg_needs_view(classes, readers, view, hook_config) %}
  {% set _, schema, name = bokashi.address(this) %}
  {% set masked = hook_config.roles | rejectattr('is_raw') | selectattr('name', 'in', readers) | list %}
  {% set has_secrets = classes.values() | reject('equalto', 'clear') | list %}
  {{ return(true if (readers and (masked or has_secrets)) or (view and (not readers or bokashi.pg_views_on(bokashi.pg_view_schema(schema), name))) else false) }}
{% endmacro %}

{% macro pg_definition(table, classes, hook_config, carriers, filters) %}
  {% set memory = bokashi.memory() %}
  {% do memory.update({'templates': fromjson(bokashi.postgres_masks_json())}) if 'templates' not in memory %}
  {% set policy, templates = memory.policy, memory.templates %}
  {% set tier_of_reader = bokashi.pg_tier_of_reader(carriers, hook_config) if classes.values() | reject('equalto', 'clear') | list %}
  {% set selected, columns, masks, hidden, misfits, sees = [], [], {}, {}, [], {} %}
  {% for column in table.columns %}
    {% set name, class = '"' ~ column.name | replace('"', '""') ~ '"', classes[column.name] %}
    {% set type = column.declared if class == 'clear' else column.element ~ column.brackets %}
    {% if class == 'clear' %}
      {% do columns.append([column.name, type]) %}
      {% do selected.append(name) %}
    {% else %}
      {% set values = bokashi.pg_values(column, class, table, hook_config, policy, templates) if class in hook_config.masks %}
      {% if not values and class != 'unclassified' %}
        {% do hidden.update({column.name: class}) %}
        {% do misfits.append(column.name) if not class.startswith('hidden:') %}
      {% endif %}
      {% do masks.update({column.name: hook_config.masks[class if values else 'derived']}) %}
      {% set relabelling, branches = [], [] %}
      {% for tier, mask in policy.tags.get(class, {}).get('masks', {}).items() if values and tier in hook_config.masks[class] %}
        {% do relabelling.append(tier) if bokashi.pg_relabels(column, mask) %}
      {% endfor %}
      {% set type = 'text' ~ column.brackets if relabelling else type %}
      {% for value in values or [name] %}
        {% do branches.append('when ' ~ loop.index0 ~ ' then cast(' ~ value ~ ' as ' ~ type ~ ')') %}
      {% endfor %}
      {% do columns.append([column.name, type]) %}
      {% set of_tag = bokashi.tag_carriers(hook_config, class) if values and class in hook_config.get('sees', {}) else [] %}
      {% do sees.update({column.name: set(of_tag | sum(start=[])) | sort(case_sensitive=true)}) if of_tag | select | list %}
      {% set tier = bokashi.pg_tier_of_reader(carriers, hook_config, of_tag) if column.name in sees else tier_of_reader %}
      {% do selected.append('cast(case ' ~ tier ~ ' ' ~ branches | join('\n') ~ ' end as ' ~ type ~ ') as ' ~ name) %}
    {% endif %}
  {% endfor %}
  {% do bokashi.hiding(misfits, 'their mask does not fit their type, or the package and the database differ on it.'
    ~ ' Run `bokashi dbt package` and `bokashi apply`') %}
  {% set fingerprint = (['dbt'] + hook_config.key + (carriers | sum(start=[]) + ['revision:4'] if masks else [])) | join(' ') %}
  {% set checks = {'sees': sees, 'rows': filters, 'lent': hook_config.get('lent') if masks or filters else none} %}
  {{ return({
    'select': selected | join(',\n'),
    'where': bokashi.pg_where(filters, table, hook_config),
    'columns': columns,
    'mark': {'fingerprint': fingerprint, 'masks': masks, 'hidden': hidden, 'checks': dict(checks.items() | selectattr(1))},
  }) }}
{% endmacro %}

{#- It is replaced where it can be, so that its grants and the views on it stay. -#}
{% macro pg_write_view(table, view, definition) %}
  {% set _, schema, name = bokashi.address(this) %}
  {% set path, columns = bokashi.quoted([bokashi.pg_view_schema(schema), name]), [] %}
  {% for column in view.columns if view %}{% do columns.append([column.name, column.declared]) %}{% endfor %}
  {% set old = bokashi.marked(view.comment, 'bokashi masks: ') if view else {} %}
  {% if view and table.oid in view.reads and 'seal: ' ~ view.digest in (view.comment or '').split('\n')
    and (old.get('fingerprint') == definition.mark.fingerprint or not old.get('fingerprint', '').startswith('dbt '))
    and (columns, old.get('masks'), old.get('hidden', {}), old.get('checks', {}))
      == (definition.columns, definition.mark.masks, definition.mark.hidden, definition.mark.checks) %}
    {{ return(none) }}
  {% endif %}
  {% do bokashi.pg_lock(this) %}
  {% do bokashi.pg_drop_masked_view(this) if definition.columns[:columns | length] != columns %}
  {% set has_user_sql = '"mask": "sql(' in tojson(definition.mark) %}
  {#- The view reads as its owner, and so would pass over row security that is turned on later. -#}
  {% set guard = 'case when row_security_active(' ~ bokashi.literal(bokashi.quoted([schema, name])) ~ '::regclass)'
    ~ " then concat('the table now has row security: run bokashi apply')::boolean else true end" %}
  {% set body %}
    declare usual text := current_setting('search_path');
    begin
      -- So that nobody's function can stand in for one that a mask calls.
      perform set_config('search_path', {{ 'usual' if has_user_sql else "'pg_catalog, pg_temp'" }}, true);
      execute {{ bokashi.literal('create or replace view ' ~ path ~ (' with (security_barrier)' if definition.where else '')
        ~ ' as select\n' ~ definition.select ~ '\nfrom ' ~ bokashi.quoted([schema, name])
        ~ definition.where ~ ('\nand ' if definition.where else '\nwhere ') ~ guard) }};
      execute format('comment on view %s is %L', {{ bokashi.literal(path) }},
        {{ bokashi.literal('bokashi masks: ' ~ tojson(definition.mark) ~ '\nseal: ') }} || (
          select {{ bokashi.pg_view_digest() }} from pg_class c join pg_rewrite r on r.ev_class = c.oid and r.ev_type = '1'
          where c.oid = {{ bokashi.literal(path) }}::regclass
        ));
      perform set_config('search_path', usual, true);
    end
  {% endset %}
  {% do bokashi.run('do ' ~ bokashi.literal(body)) %}
{% endmacro %}

{#- dbt gives the relation its descriptions only after the hooks. -#}
{% macro pg_describe_view(names) %}
  {% set _, schema, name = bokashi.address(this) %}
  {% set path = bokashi.quoted([bokashi.pg_view_schema(schema), name]) %}
  {% for column in model.columns.values() if config.persist_column_docs() and column.description and column.name in names %}
    {% do bokashi.run('comment on column ' ~ path ~ '.' ~ bokashi.quoted(column.name) ~ ' is ' ~ bokashi.literal(column.description)) %}
  {% endfor %}
  {% if config.persist_relation_docs() and model.description %}
    {% set text = modules.re.sub('(?m)^(bokashi masks|seal): .*\n?', '', model.description) %}
    {% do bokashi.run('do ' ~ bokashi.literal("begin execute format('comment on view %s is %L', " ~ bokashi.literal(path) ~ ', '
      ~ bokashi.literal(text ~ '\n') ~ ' || substring(obj_description(' ~ bokashi.literal(path)
      ~ "::regclass, 'pg_class') from '(?w)^bokashi masks: .*')); end")) %}
  {% endif %}
{% endmacro %}

{% macro pg_drop_masked_view(relation) %}
  {% set _, schema, name = bokashi.address(relation) %}
  {% if bokashi.pg_json(bokashi.pg_oid(bokashi.pg_view_schema(schema), name)) %}
    {% set views = bokashi.pg_views_on(bokashi.pg_view_schema(schema), name) | map('join', '.') | list %}
    {% do bokashi.stop(bokashi.pg_view_schema(schema) ~ '.' ~ name ~ ' must be made anew, since its columns changed, but these are built on it: '
      ~ views | join(', ') ~ '. Nothing was changed. Drop them, build again, and create them again.') if views %}
    {% do bokashi.run('drop view ' ~ bokashi.quoted([bokashi.pg_view_schema(schema), name])) %}
  {% endif %}
{% endmacro %}

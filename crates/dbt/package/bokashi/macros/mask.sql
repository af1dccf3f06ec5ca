{#- A mask of the policy as one SQL expression. The comments around it let bokashi's lineage see it. -#}

{% macro mask(column, tag, tier=none, type=none, by=none, by_type='text') %}
  {% do bokashi.require_dbt_1() %}
  {% set policy = fromjson(bokashi.policy_json()) %}
  {% set tier = tier or policy.tiers | last %}
  {% for kind, name, known in [('tag', tag, policy.tags), ('tier', tier, policy.tiers)] if name not in known %}
    {% do bokashi.stop('unknown ' ~ kind ~ ' `' ~ name ~ '`. The package has ' ~ known | join(', ')
      ~ '. If it is new, run `bokashi dbt package --macros-only`.') %}
  {% endfor %}
  {% set mask, value = policy.tags[tag].masks[tier], '(' ~ column ~ ')' %}
  {#- A masked copy is never masked again. -#}
  {% if mask.name == 'keep' or (execute and this and (bokashi.hook_config() or {}).get('is_copy')) %}
    {% set sql = value %}
  {% else %}
    {% set by = '(' ~ (by or (mask.by or 'null').replace('`', '"')) ~ ')' %}
    {% set sql = adapter.dispatch('mask', 'bokashi')(value, mask, type or policy.tags[tag].type or 'text', by, by_type) %}
  {% endif %}
  {{ return('/*bokashi:mask ' ~ [tag, tier, column] | map('string') | map('urlencode') | join(' ') | replace('/', '%2F')
    ~ '*/' ~ sql ~ '/*bokashi:end*/') }}
{% endmacro %}

{% macro default__mask(value, mask, type, by, by_type) %}
  {% do bokashi.stop('there are no masks for ' ~ adapter.type() ~ '. Define ' ~ adapter.type() ~ '__mask in your project.') %}
{% endmacro %}

{% macro snowflake__mask(value, mask, type, by, by_type) %}
  {{ return(bokashi.mask_in('snowflake', value, mask, type, by, by_type)) }}
{% endmacro %}

{% macro postgres__mask(value, mask, type, by, by_type) %}
  {{ return(bokashi.mask_in('postgres', value, mask, type, by, by_type)) }}
{% endmacro %}

{% macro duckdb__mask(value, mask, type, by, by_type) %}
  {{ return(bokashi.mask_in('duckdb', value, mask, type, by, by_type)) }}
{% endmacro %}

{% macro trino__mask(value, mask, type, by, by_type) %}
  {{ return(bokashi.mask_in('trino', value, mask, type, by, by_type)) }}
{% endmacro %}

{% macro athena__mask(value, mask, type, by, by_type) %}
  {{ return(bokashi.mask_in('athena', value, mask, type, by, by_type)) }}
{% endmacro %}

{% macro bigquery__mask(value, mask, type, by, by_type) %}
  {{ return(bokashi.mask_in('bigquery', value, mask, type, by, by_type)) }}
{% endmacro %}

{% macro redshift__mask(value, mask, type, by, by_type) %}
  {{ return(bokashi.mask_in('redshift', value, mask, type, by, by_type)) }}
{% endmacro %}

{% macro databricks__mask(value, mask, type, by, by_type) %}
  {{ return(bokashi.mask_in('databricks', value, mask, type, by, by_type)) }}
{% endmacro %}

{% macro spark__mask(value, mask, type, by, by_type) %}
  {{ return(bokashi.mask_in('databricks', value, mask, type, by, by_type)) }}
{% endmacro %}

{% macro mask_in(dialect, value, mask, type, by, by_type) %}
  {% set key = var('bokashi_key', fromjson(bokashi.policy_json())['keys'][dialect]) %}
  {% set sql = bokashi.filled(fromjson(bokashi[dialect ~ '_masks_json']()), mask, type, by_type, value, by, key) %}
  {% if not sql %}
    {% do bokashi.stop('the mask `' ~ mask.id ~ '` does not fit the type ' ~ type ~ ' on ' ~ dialect
      ~ '. Pass the column\'s `type`. A decimal\'s must also be the `type` of some tag in the policy.') %}
  {% endif %}
  {{ return(sql) }}
{% endmacro %}

{#- None if the mask does not fit. -#}
{% macro filled(templates, mask, type, by_type, value, by, key) %}
  {% set type, width = bokashi.type_name(type) %}
  {% set by_type = modules.re.sub('^decimal\\(\\d+,0\\)$', 'decimal(38,0)', bokashi.type_name(by_type)[0]) %}
  {% set by_type = {
    'varchar(n)': 'text', 'char(n)': 'char(1)', 'tinyint': 'bigint', 'smallint': 'bigint', 'integer': 'bigint',
  }.get(by_type, by_type) %}
  {% set by_name = templates.get(mask.id, {}) %}
  {% set template = by_name.get('any') or by_name.get(type ~ ' ' ~ by_type if mask.by else type) %}
  {% if not template or (width and width | int < mask.digits) %}{{ return(none) }}{% endif %}
  {% set holes, pieces = {'value': value, 'by': by, 'key': key, 'width': width}, [] %}
  {% for piece in modules.re.split('\x01(value|by|key|width)', template) %}
    {% do pieces.append(holes[piece] if loop.index is even else piece) %}
  {% endfor %}
  {{ return(pieces | join) }}
{% endmacro %}

{#- The name under which the templates have a type, and its width if it is a text's. -#}
{% macro type_name(written) %}
  {% set match = modules.re.fullmatch('([^(\\[]*)(?:\\(([\\d, ]*)\\))?([^\\[]*)(\\[\\])?', written | lower | trim) %}
  {% if not match %}{{ return([written, none]) }}{% endif %}
  {% set before, sizes, after, brackets = match.groups('') %}
  {% set name, sizes = (before ~ ' ' ~ after).split() | join(' '), sizes.replace(' ', '') %}
  {% set name = {
    'string': 'text', 'varchar': 'text', 'character varying': 'text', 'bpchar': 'text', 'character': 'char',
    'int2': 'smallint', 'int': 'integer', 'int4': 'integer', 'int8': 'bigint', 'int64': 'bigint',
    'numeric': 'decimal', 'number': 'decimal', 'float4': 'real',
    'double precision': 'double', 'float': 'double', 'float8': 'double', 'float64': 'double', 'bool': 'boolean',
    'time without time zone': 'time',
    'timestamp without time zone': 'timestamp', 'timestamp_ntz': 'timestamp', 'datetime': 'timestamp',
    'timestamp with time zone': 'timestamptz', 'timestamp_tz': 'timestamptz',
    'jsonb': 'json', 'bytea': 'binary', 'bytes': 'binary', 'blob': 'binary',
  }.get(name, name) %}
  {% if sizes and name in ['text', 'char'] %}
    {{ return([('char(n)' if name == 'char' else 'varchar(n)') ~ brackets, sizes]) }}
  {% elif sizes and name == 'decimal' %}
    {{ return(['decimal(' ~ sizes ~ ('' if ',' in sizes else ',0') ~ ')' ~ brackets, none]) }}
  {% endif %}
  {{ return([name ~ brackets, none]) }}
{% endmacro %}

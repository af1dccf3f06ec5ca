{#- Stops a node from replacing what is not its own, before anything is dropped. -#}

{% macro guard() %}
  {% do adapter.dispatch('guard', 'bokashi')() %}
{% endmacro %}

{% macro default__guard() %}
  {% set existing, allowed = load_relation(this), var('bokashi_replace', []) %}
  {% if not existing or allowed is sameas true or model.name in bokashi.texts(allowed)
    or (model.config.get('meta') or {}).get('bokashi_replace') is sameas true %}
    {{ return(none) }}
  {% endif %}
  {% set kind = {
    'table': 'table', 'incremental': 'table', 'seed': 'table', 'snapshot': 'table', 'view': 'view',
    'materialized_view': 'materialized view', 'dynamic_table': 'dynamic table',
  }.get(config.get('materialized')) %}
  {% set present = (existing.type | string).replace('_', ' ') %}
  {% set occupant = adapter.dispatch('occupant', 'bokashi')(existing) %}
  {% set why = ' with a ' ~ kind if kind and kind != present else ', which ' ~ occupant.foreign if occupant.foreign %}
  {% if why %}
    {% set grants = adapter.dispatch('grants_at_stake', 'bokashi')(existing) %}
    {% do bokashi.stop(model.name ~ ' would replace the ' ~ present ~ ' ' ~ this ~ why ~ '.'
      ~ (' These grants are at stake: ' ~ grants | join(', ') ~ '.' if grants else '')
      ~ ' Nothing was dropped. Rename one of them; or, to replace it, give the node `meta: {bokashi_replace: true}`'
      ~ ' or pass --vars "{bokashi_replace: [' ~ model.name ~ ']}".') %}
  {% endif %}
{% endmacro %}

{#- `foreign` says why it seems that dbt did not build it. -#}
{% macro default__occupant(relation) %}{{ return({'foreign': none}) }}{% endmacro %}
{% macro redshift__occupant(relation) %}{{ return(bokashi.default__occupant(relation)) }}{% endmacro %}

{% macro default__grants_at_stake(relation) %}{{ return([]) }}{% endmacro %}
{% macro redshift__grants_at_stake(relation) %}{{ return([]) }}{% endmacro %}

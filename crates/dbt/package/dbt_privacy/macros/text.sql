{# Text functions. Dispatch looks in the user's project first, and the prefix prevents a match there by chance. #}

{% macro sql_lower(expr) -%}
    lower({{ dbt_privacy.privacy_text(expr) }})
{%- endmacro %}

{# Stored hashes depend on the text "true" counting as false. #}
{% macro is_lowercased(lowercase) %}
    {% do return(lowercase == true) %}
{% endmacro %}


{% macro privacy_text(expr) %}
    {% do return(adapter.dispatch("privacy_text", "dbt_privacy")(expr)) %}
{% endmacro %}

{% macro default__privacy_text(expr) %}cast({{ expr }} as varchar){% endmacro %}
{% macro postgres__privacy_text(expr) %}cast({{ expr }} as text){% endmacro %}
{# Redshift would inherit `text`, which there means 256 bytes. #}
{% macro redshift__privacy_text(expr) %}cast({{ expr }} as varchar){% endmacro %}
{% macro bigquery__privacy_text(expr) %}cast({{ expr }} as string){% endmacro %}
{% macro spark__privacy_text(expr) %}cast({{ expr }} as string){% endmacro %}


{% macro privacy_repeat(character, count) %}
    {% do return(adapter.dispatch("privacy_repeat", "dbt_privacy")(character, count)) %}
{% endmacro %}

{% macro default__privacy_repeat(character, count) %}repeat({{ character }}, {{ count }}){% endmacro %}
{# Their `repeat` makes an array. #}
{% macro trino__privacy_repeat(character, count) %}rpad('', {{ count }}, {{ character }}){% endmacro %}
{% macro athena__privacy_repeat(character, count) %}rpad('', {{ count }}, {{ character }}){% endmacro %}


{% macro privacy_second_field(address) %}
    {% do return(adapter.dispatch("privacy_second_field", "dbt_privacy")(address)) %}
{% endmacro %}

{% macro default__privacy_second_field(address) %}split_part({{ address }}, '@', 2){% endmacro %}
{% macro bigquery__privacy_second_field(address) %}split({{ address }}, '@')[safe_offset(1)]{% endmacro %}


{# Whether the text is a domain with nothing but spaces beside it. A name or a number may follow an address in many rows. #}
{% macro is_domain(text) %}
    {% set dotted = "(([A-Za-z0-9_-]|[^ -~])+[.])+([A-Za-z]+|xn--[a-z0-9-]+|[^ -~]+)[.]?" %}
    {% set pattern = dbt_privacy.privacy_literal("^ *(" ~ dotted ~ "|[A-Za-z]*) *$") %}
    {% do return(adapter.dispatch("privacy_matches", "dbt_privacy")(text, pattern)) %}
{% endmacro %}

{% macro default__privacy_matches(text, pattern) %}regexp_like({{ text }}, {{ pattern }}){% endmacro %}
{% macro postgres__privacy_matches(text, pattern) %}({{ text }} ~ {{ pattern }}){% endmacro %}
{% macro duckdb__privacy_matches(text, pattern) %}regexp_matches({{ text }}, {{ pattern }}){% endmacro %}
{% macro bigquery__privacy_matches(text, pattern) %}regexp_contains({{ text }}, {{ pattern }}){% endmacro %}
{# Its regular expressions refuse a text that has a collation. #}
{% macro snowflake__privacy_matches(text, pattern) %}regexp_like(collate({{ text }}, ''), {{ pattern }}){% endmacro %}

{# SQL whose value is exactly `text`. #}
{% macro privacy_literal(text) %}
    {# dbt 2 spells both special characters and `this` otherwise, which would change every hash. #}
    {% if not dbt_version.startswith("1.") %}
        {% do exceptions.raise_compiler_error("dbt_privacy needs dbt 1.x, and this is dbt " ~ dbt_version ~ '. Install "dbt-core<2".') %}
    {% endif %}
    {% do return(adapter.dispatch("privacy_literal", "dbt_privacy")(text)) %}
{% endmacro %}

{% macro default__privacy_literal(text) %}{{ dbt_privacy.literal_with_chr(text) }}{% endmacro %}
{% macro snowflake__privacy_literal(text) %}{{ dbt_privacy.literal_with_escapes(text) }}{% endmacro %}
{% macro bigquery__privacy_literal(text) %}{{ dbt_privacy.literal_with_escapes(text) }}{% endmacro %}
{% macro spark__privacy_literal(text) %}{{ dbt_privacy.literal_with_escapes(text) }}{% endmacro %}

{# Control characters, the backslash, and `$`, which can end a $$ body or start a Spark variable. #}
{% macro special_character_codes() %}
    {% set codes = {} %}
    {% for code in range(32) | list + [36, 92, 127] %}
        {% do codes.update({"%c" % code: code}) %}
    {% endfor %}
    {% do return(codes) %}
{% endmacro %}

{# It holds no backslash, so it means the same whether or not the engine reads one as an escape. #}
{% macro literal_with_chr(text) %}
    {% set codes = dbt_privacy.special_character_codes() %}
    {% set pieces = [] %}
    {% for character in text | replace("'", "''") %}
        {% do pieces.append("' || chr(" ~ codes[character] ~ ") || '" if character in codes else character) %}
    {% endfor %}
    {% set literal = "'" ~ pieces | join ~ "'" %}
    {% do return("(" ~ literal ~ ")" if text | select("in", codes) | list else literal) %}
{% endmacro %}

{% macro literal_with_escapes(text) %}
    {% set codes = dbt_privacy.special_character_codes() %}
    {% set pieces = [] %}
    {% for character in text %}
        {% if character in ["'", "\\"] %}
            {% do pieces.append("\\" ~ character) %}
        {% else %}
            {% do pieces.append("\\u%04x" % codes[character] if character in codes else character) %}
        {% endif %}
    {% endfor %}
    {% do return("'" ~ pieces | join ~ "'") %}
{% endmacro %}

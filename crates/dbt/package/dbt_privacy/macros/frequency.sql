{# The masks that depend on how many rows share a value. #}

{% macro hash_unique(
    expr, lowercase=true, salt_expr="''", pepper_scope="model", pepper_persistence="permanent", digest_size=256, n=1
) -%}
    {%- set sharing = dbt_privacy.rows_sharing(expr, lowercase) -%}
    {%- set digest = dbt_privacy.hash(expr, lowercase, salt_expr, pepper_scope, pepper_persistence, digest_size) -%}
    case when {{ sharing }} <= {{ n }} then {{ digest }} else {{ dbt_privacy.privacy_text(expr) }} end
{%- endmacro %}

{% macro redact_unique(expr, lowercase=true, redact_expr="'**REDACTED**'", n=1) -%}
    {#- Only the default is known to be text. With another, such as -1, the column keeps its type. -#}
    {%- set kept = dbt_privacy.privacy_text(expr) if redact_expr == "'**REDACTED**'" else expr -%}
    case when {{ dbt_privacy.rows_sharing(expr, lowercase) }} <= {{ n }} then {{ redact_expr }} else {{ kept }} end
{%- endmacro %}

{% macro mask_email(expr, mask_char="*", n=8, domain_n=100, lowercase=true) -%}
    {%- set cover = dbt_privacy.safe_mask(expr, mask_char, n) -%}
    {#- Engines disagree about a missing second field, so one more @ makes sure of it. -#}
    {%- set domain = dbt_privacy.privacy_second_field(dbt_privacy.privacy_text(expr) ~ " || '@'") -%}
    {%- set sharing = dbt_privacy.rows_sharing(domain, lowercase) -%}
    {%- set is_shown = sharing ~ " > " ~ domain_n ~ " and " ~ dbt_privacy.is_domain(domain) -%}
    ({{ cover }} || '@' || case when {{ is_shown }} then {{ domain }} else {{ cover }} end)
{%- endmacro %}

{% macro rows_sharing(expr, lowercase) -%}
    count(*) over (partition by {{ dbt_privacy.sql_lower(expr) if dbt_privacy.is_lowercased(lowercase) else expr }})
{%- endmacro %}

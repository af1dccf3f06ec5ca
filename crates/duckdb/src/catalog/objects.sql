-- Everything but relations and their indexes.
from (
    select distinct kind, schema_name as schema, name, comment from (
        select 'schema' as kind, database_name, schema_name, schema_name as name, comment from duckdb_schemas()
        union all select 'sequence', database_name, schema_name, sequence_name, comment from duckdb_sequences()
        union all select 'type', database_name, schema_name, type_name, comment from duckdb_types() where not internal
        union all select 'macro', database_name, schema_name, function_name, comment from duckdb_functions() where not internal
    )
    where database_name = current_database()
) as it
order by it.schema, it.name

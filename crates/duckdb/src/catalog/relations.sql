-- Tables and views.
from (
    select
        kind, schema_name as schema, name, comment, sql, rows,
        coalesce(columns, []) as columns, coalesce(constraints, []) as constraints, coalesce(indexes, []) as indexes
    from (
        select 'table' as kind, database_name, table_oid, schema_name, table_name as name, comment, sql, estimated_size as rows
        from duckdb_tables()
        union all
        select 'view', database_name, view_oid, schema_name, view_name, comment, sql, 0 from duckdb_views() where not internal
    )
    left join (
        select table_oid, list({
            name: column_name, declared: data_type, is_required: not is_nullable, expression: column_default, comment: comment
        } order by column_index) as columns
        from duckdb_columns() where database_name = current_database() group by all
    ) using (table_oid)
    left join (
        select table_oid, list({
            kind: constraint_type, name: constraint_name, sql: constraint_text, expression: expression,
            columns: constraint_column_names, parent: referenced_table, parent_columns: referenced_column_names
        } order by constraint_index) as constraints
        from duckdb_constraints() where database_name = current_database() and constraint_type <> 'NOT NULL' group by all
    ) using (table_oid)
    left join (
        select table_oid, list({
            name: index_name, is_unique: is_unique, expressions: cast(expressions as varchar[]), sql: sql, comment: comment
        } order by index_name) as indexes
        from duckdb_indexes() where database_name = current_database() group by all
    ) using (table_oid)
    where database_name = current_database()
) as it
order by it.schema, it.name

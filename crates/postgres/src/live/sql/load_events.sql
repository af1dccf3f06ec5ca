select at, who as login, 'load' as kind,
    case when is_loaded then format('load %s: %s rows read, %s inserted, %s updated', load, rows_read, inserted, updated)
        else format('load %s was refused', load) end as summary,
    to_jsonb(h) - 'at' - 'who' as detail, 0 as id
from bokashi_loads.history h

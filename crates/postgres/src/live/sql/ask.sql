-- Errors are caught here, so that no message, which may quote a value, reaches the client or the log.
declare
    query text;
    answer text;
    answers json[] := '{}';
    bytes bigint := 0;
begin
    foreach query in array QUERIES loop
        begin
            execute query into answer;
            answers := pg_catalog.array_append(answers, pg_catalog.json_build_array(null, answer));
            bytes := bytes + coalesce(pg_catalog.octet_length(answer), 0);
        exception
            -- The timer does not start again, and the next query may meet the same lock.
            when query_canceled or lock_not_available then
                answers := pg_catalog.array_append(answers, pg_catalog.json_build_array(sqlstate, null));
                exit;
            when others then
                answers := pg_catalog.array_append(answers, pg_catalog.json_build_array(sqlstate, null));
        end;
        exit when IS_ENOUGH;
    end loop;
    perform pg_catalog.set_config('bokashi.answers', pg_catalog.to_json(answers)::text, true);
end

-- Errors are caught here, so that no message, which may quote a value, reaches the client or the log.
declare
    query text;
    answer text;
    answers json[] := '{}';
begin
    foreach query in array QUERIES loop
        begin
            execute query into answer;
            answers := pg_catalog.array_append(answers, pg_catalog.json_build_array(null, answer));
        exception when others then
            answers := pg_catalog.array_append(answers, pg_catalog.json_build_array(sqlstate, null));
        end;
    end loop;
    perform pg_catalog.set_config('bokashi.answers', pg_catalog.to_json(answers)::text, true);
end

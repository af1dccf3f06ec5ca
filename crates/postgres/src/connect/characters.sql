-- Leaves each code of the database's encoding in a setting: its bytes, its UTF-8 if it has any, and whether that leads back to it.
declare
    own constant name := pg_catalog.getdatabaseencoding();
    code bytea;
    known text[] := '{}';
    utf8 bytea;
    is_exact boolean;
begin
    for code in
        select decode(to_hex(byte), 'hex') from generate_series(128, 255) as byte where own !~ '^EUC'
        union all
        select decode(prefix || to_hex(byte), 'hex')
        from generate_series(161, 254) as byte, (
            select '8e' where own ~ '^EUC_J'
            union all
            select shift || to_hex(lead)
            from generate_series(161, 254) as lead, unnest(case
                when own ~ '^EUC_J' then '{"",8f}' when own = 'EUC_TW' then '{"",8ea2,8ea3,8ea4}' when own ~ '^EUC' then '{""}'
            end::text[]) as shift
        ) as prefixes(prefix)
        order by 1
    loop
        utf8 := '';
        is_exact := false;
        begin
            utf8 := convert(code, own, 'UTF8');
            is_exact := convert(utf8, 'UTF8', own) = code;
        exception when others then null;
        end;
        known := array_append(known, concat_ws(':', encode(code, 'hex'), encode(utf8, 'hex'), is_exact));
    end loop;
    perform set_config('bokashi.characters', array_to_string(known, ','), true);
end

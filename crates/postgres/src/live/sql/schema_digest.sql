left(encode(sha256(textsend(concat(
    n.nspacl,
    array(select concat(proname, prosrc, prosecdef, proconfig, proacl) from pg_proc where pronamespace = n.oid order by proname),
    array(
        select concat(relname, relacl, array(select attacl::text from pg_attribute where attrelid = c.oid and attacl <> '{}'),
            array(select concat(tgname, tgenabled) from pg_trigger where tgrelid = c.oid order by tgname))
        from pg_class c where relnamespace = n.oid and relkind = 'r' order by relname
    )
))), 'hex'), 32)

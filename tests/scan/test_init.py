"""`init` and then `copy`, with no edit: nothing planted is left, and the data still serves an application."""

import json
import re

import pytest
from duckdb_file import DuckFile
from mysql_server import Database
from sqlite_file import SqliteFile
from support import module

yaml = module("yaml")
APP = r"""
    create domain web_address as text check (value ~ '^https?://[^/]+');
    create table users (id serial primary key, name text unique not null, display_name text not null,
        username text unique not null check (username ~ '^[a-zA-Z]([_]?[a-zA-Z0-9])+$' and length(username) <= 24),
        email text unique not null check (email ~ '[^@]+@[^@]+\.[^@]+'), avatar web_address, status text not null,
        photo text, github_id text, contact text, words tsvector, is_admin boolean, credit_card_amount numeric(8, 2));
    create table tokens (id serial primary key, user_id text not null, token text unique not null, device_id text);
    create table audit (id serial primary key, detail jsonb not null);
    create table calls (id serial primary key, c07 text, score int);
    create table grants (id serial primary key, payload text);
    create table sessions (session_key varchar(40) primary key, session_data text not null, key text, code text);
    create table genre (id int primary key, name text not null);
    create view person as select n, 'Ngozi' || chr(96 + n % 26 + 1) || chr(97 + n / 26) as given
        from generate_series(1, 60) n;
    insert into users select n, '@' || lower(given) || ':acme.chat', given || ' Dubois', lower(given) || '_d',
        lower(given) || '@planted.org', 'https://www.linkedin.com/in/' || given, (array['active', 'locked'])[n % 2 + 1],
        '履歴書_' || given || ' Dubois.pdf', (58310000 + n * 7919)::text, '07700 9001' || (10 + n),
        to_tsvector('simple', given), n = 1, n * 10.5 from person;
    insert into tokens (user_id, token, device_id) select name, 'syt_' || md5(name || n), upper(left(md5(name), 10))
        from users, generate_series(1, 3) n;
    insert into audit (detail) select case when n <= 300 then jsonb_build_object('step', n)
        else jsonb_build_object('to', 'ngozi' || n || '@planted.org') end from generate_series(1, 3000) n;
    insert into calls (c07, score) select 'rang ' || given || ' Okonkwo about the biopsy', n from person;
    insert into sessions select 'planted' || md5(given), 'planted' || md5(n::text), md5(given) || 'abcdef01',
        'INV-' || upper(left(md5(given), 8)) from person;
    insert into genre values (1, 'Rock'), (2, 'Heavy Metal'), (3, 'Bossa Nova');
    drop view person"""
SECRETS = "select unnest(array[key, code]) from sessions union select token from tokens union select contact from users"


@pytest.fixture
def app(project, postgres):
    source = postgres.create(APP)
    project.run("init", source)
    return source


def test_a_copy_holds_nothing_planted_and_keeps_its_joins(project, app):
    copy = project.copy(app)
    dump = "\n".join(copy.dump("--data-only")).lower()
    secrets = [
        "ngozi",
        "dubois",
        "okonkwo",
        "planted",
        *app.values(SECRETS),
        *app.values("select github_id from users"),
    ]
    assert not [it for it in secrets if it.lower() in dump]
    assert all(it.endswith(":acme.chat") for it in copy.values("select name from users"))
    assert copy.values("select count(*) from users join tokens on user_id = name") == [180]
    for readable in ["table genre", "select status, is_admin, credit_card_amount from users order by id"]:
        assert copy.rows(readable) == app.rows(readable)
    for email, name in copy.rows("select email, display_name from users"):
        assert re.fullmatch(r"[\w.]+@[\w.]+\.\w+", email) and re.fullmatch(r"[A-Z][\w']+ [A-Z][\w']+", name)
    project.run("verify", copy, "--source", app)


def test_the_policy_names_its_doubts_and_the_references_that_it_found(project, app):
    text = (project / "bokashi.yml").read_text()
    policy = yaml.safe_load(text)
    assert policy["references"] == {"public.tokens.user_id": "public.users.name"}
    assert policy["columns"]["public.tokens"]["user_id"] == policy["columns"]["public.users"]["name"]
    assert re.search(r"payload: \w+ +# review: it has no value", text)
    assert "ip" not in policy["columns"]["public.tokens"]["device_id"]
    assert "ngozi" not in text.lower()


def test_what_only_looks_like_a_key_or_an_amount_is_masked(project, postgres):
    source = postgres.create("""
        create table riders (id uuid primary key, auth_uid text, c09 bigint, share uuid, bytes bigint);
        create table sessions (uuid uuid primary key, rider_id uuid);
        create table trips (rider_id uuid references riders, latitude float8, handled text);
        create table stores (latitude float8); create table settings (key text primary key);
        create table positions (lock char(1) default 'X' check (lock = 'X'), instance text default 'master');
        insert into riders select gen_random_uuid(), 640713189 + n * 977, 447700937817 + n * 31, gen_random_uuid(),
            5e10 + n from generate_series(1, 30) n;
        insert into sessions select gen_random_uuid(), id from riders; insert into stores values (35.6);
        insert into trips select id, 35 + random(), (array['mary_smith', 'john_brown'])[bytes % 2 + 1] from riders;
        insert into positions default values; insert into settings values ('theme'), ('smtp_host')""")
    project.run("init", source)
    assert yaml.safe_load((project / "bokashi.yml").read_text())["clear"] == {
        "public.positions": ["lock", "instance"],
        "public.riders": ["id", "bytes"],
        "public.sessions": ["rider_id"],
        "public.settings": ["key"],
        "public.stores": ["latitude"],
        "public.trips": ["rider_id"],
    }
    project.run("verify", project.copy(source), "--source", source)


def test_logins_are_masked_among_codes_and_as_keys_and_a_few_make_no_reference(project, postgres):
    source = postgres.create("""create table users (id int primary key, username text unique, uuid uuid);
        create table tickets (id int, closer text, votes jsonb, cc jsonb); create table queues (mailbox_user text);
        insert into users select n, 'zq' || translate(md5(n::text), '0123456789', 'ghijklmnop')::char(12),
            gen_random_uuid() from generate_series(1, 90) n;
        insert into tickets select id, case when id = 7 then username else (array['auto', 'bot'])[id % 2 + 1] end,
            jsonb_build_object(username, true), jsonb_build_array(username || '@planted.org') from users;
        insert into queues select username from users where id <= 3""")
    project.run("init", source)
    assert not yaml.safe_load((project / "bokashi.yml").read_text())["references"]
    copy = project.copy(source)
    dump = "\n".join(copy.dump("--data-only"))
    assert not [it for it in source.values("select unnest(array[username, uuid::text]) from users") if it in dump]
    assert copy.values("select count(*) from queues join users on username = mailbox_user") == [3]
    assert all("@example." in it for it in copy.values("select cc ->> 0 from tickets"))
    project.run("verify", copy, "--source", source)


def test_a_rare_name_is_not_taken_for_a_code(project, postgres):
    source = postgres.create("""
        create table users (id int primary key, last_name text, keycloak_id uuid, email text, api_token text);
        create table visits (id int, handled text, c02 text, c03 text, tags text[], source text, provider text,
            gesture text, status text, country text, 進捗 text);
        create table categories (id int, user_id int, title text);
        create table address_country (iso_a2 text, name text);
        insert into users select n, case n when 900 then 'Zielinski' when 901 then 'Jordan' else 'Smith' || n end,
            gen_random_uuid(), n || '@planted.org', case when n % 2 = 0 then '' else md5(n::text) end
            from generate_series(1, 1000) n;
        insert into visits select n, (array['auto', 'okonkwo'])[i], (array['Nwosu', 'Adeyemi'])[i],
            (array['完了', '纐纈'])[i], array[(array['news', 'Eze'])[i]], (array['web', 'Obafemi'])[i],
            (array['zielinski', 'github'])[i], (array['tap', 'swipe'])[i], (array['quiesced', 'open'])[i],
            (array['Jordan', 'Tuvalu'])[i], (array['対応中', '発送済み'])[i]
            from generate_series(1, 20) n, lateral (select n % 2 + 1 as i) it;
        insert into categories values (1, 1, 'Blogs of the Achebe family');
        create table tags (name text, slug text); insert into tags values ('bug', 'bug'), ('Achebe', 'urgent');
        create table job_applications (postcode int); insert into job_applications values (90210), (10001);
        insert into address_country values ('JP', 'Japan'), ('GB', 'United Kingdom')""")
    project.run("init", source)
    assert yaml.safe_load((project / "bokashi.yml").read_text())["clear"] == {
        "public.address_country": ["iso_a2", "name"],
        "public.categories": ["id", "user_id"],
        "public.tags": ["slug"],
        "public.users": ["id"],
        "public.visits": ["id", "gesture", "status", "country", "進捗"],
    }
    assert project.copy(source).values("select count(*) from users where api_token = ''") == [500]


GOODS = ["Espresso Grinder", "Nikon Camera", "Chai", "水玉模様のマグカップ", "お子様ランチ"]


@pytest.mark.parametrize(
    ("table", "column", "usual", "stray"),
    [
        ("products", "name", GOODS, "Mug for Ngozi Okonkwo"),
        ("products", "name", GOODS, "Chukwuemeka Adeyemi"),
        ("products", "slug", ["espresso-grinder"], "mug-priya-okonkwo"),
        ("products", "name", GOODS, "纐纈様専用"),
        ("products", "name", GOODS, "Lamp, call 03-5531-8842"),
        ("orders", "product_name", GOODS, "名入れ 山田太郎"),
        ("cities", "name", ["Osaka", "Little Rock"], "Priya Okonkwo"),
        ("orders", "status", ["Open", "On Hold"], "Okonkwo"),
        ("orders", "status", ["open", "quiesced"], "okonkwo"),
        ("orders", "source", ["web", "keycloak"], "ngozi.okonkwo"),
        ("orders", "country", ["Japan", "Sri Lanka", "Hong Kong"], "Ngozi Okonkwo"),
        ("orders", "ステータス", ["発送済み", "差し止め"], "纐纈"),
        ("nodes", "path", ["1/"], "/home/jsmith"),
        ("nodes", "path", ["1/"], "09055318842"),
        ("order_lines", "sku", ["TSH-BLU-"], "CUSTOM-NGOZI-OKONKWO"),
        ("orders", "total", ["12.5"], "ask John Smith"),
    ],
)
def test_one_strangers_name_keeps_a_column_of_labels_or_codes_from_being_cleared(project, table, column, usual, stray):
    is_numbered = column not in ["status", "source", "country", "ステータス"]
    values = [f"{usual[n % len(usual)]}{n if is_numbered else ''}" for n in range(3000)]
    for folder, last in [("plain", values[0]), ("stray", stray)]:
        (project / folder).mkdir()
        lines = [f"id,{column}", *(f'{n},"{it}"' for n, it in enumerate([*values, last]))]
        (project / f"{folder}/{table}.csv").write_text("\n".join(lines) + "\n")
        project.run("init", folder, "--policy", f"{folder}.yml")
        project.run("copy", folder, f"{folder}_copy", "--policy", f"{folder}.yml")
    assert (project / f"plain_copy/{table}.csv").read_text() == (project / f"plain/{table}.csv").read_text()
    assert stray not in (project / f"stray_copy/{table}.csv").read_text()
    assert "# review" in (project / "stray.yml").read_text()


def test_brands_foreign_words_and_published_titles_stay_readable(project, postgres):
    source = postgres.create("""create table products (name text); create table films (title text);
        insert into products values ('Sony Bravia'), ('Lenovo Yoga'), ('Gumbär Gummibärchen'), ('Ikura'), ('Konbu'),
            ('Thüringer Rostbratwurst'), ('Nikon Camera');
        create table cities (name text);
        insert into cities values ('Los Angeles'), ('Santa Maria Madalena'), ('Chicago');
        insert into films values ('Nicholas Nickleby'), ('Metropolis')""")
    project.run("init", source)
    assert not yaml.safe_load((project / "bokashi.yml").read_text())["columns"]


def test_the_labels_paths_and_settings_that_an_application_looks_up_stay(project, postgres):
    source = postgres.create(r"""
        create table order_paymenteventtype (name text, code text); create table offer_range (name text, slug text);
        create table settings (option text); create table nodes (path text, upc text); create table crew (name text);
        create table rules (action_name text, color_id text, mime_type text, membership text);
        create table illnesses (patient_id int, name text); create table history (objecttype text, module text);
        insert into history values ('RT::Ticket', 'CloseTicket'), ('RT::Queue', 'NotifyAsComment');
        insert into order_paymenteventtype values ('Authorised', 'authorised'), ('Paid', 'paid');
        insert into offer_range values ('All products', 'all-products'), ('Books', 'books'), ('Clearance', 'clearance');
        insert into settings values ('application_language'), ('default_color');
        insert into nodes values ('0001', '9781074249385'), ('00010001', '9781204613332');
        insert into crew values ('Tanner Fletcher'), ('Hunter Mercer');
        insert into illnesses values (1, 'Heart failure'), (2, 'Back pain');
        insert into rules select '\Board\Action\CloseColumn', (array['brown', 'deep_orange'])[n % 2 + 1],
            'audio/x-m4a', (array['join', 'knock'])[n % 2 + 1] from generate_series(1, 20) n""")
    project.run("init", source)
    masked = yaml.safe_load((project / "bokashi.yml").read_text())["columns"]
    assert {table: list(it) for table, it in masked.items()} == {"public.crew": ["name"], "public.illnesses": ["name"]}


@pytest.mark.parametrize(
    ("table", "text"),
    [
        ("prescriptions", "product_name" + "\nMethadone\nInsulin" * 5),
        ("visits", "sku,patient_id\nTRU-200,1\nMETH-10,2"),
        ("leaves", "reason_label,employee_no\nMental health,1\nWork stress,2"),
        ("stylists", "name\nAny available\nNo preference\nWalk in"),
        ("rota", "name\nAny available\nNo preference\nWalk in\nJo Wu"),
        ("gift_cards", "code\nFREE-GIFT\nSUMMER-GIFT"),
        ("payout_ledger", "account_number\n12345678\n87654321"),
        ("events", "zip\n94110\n10001"),
        ("events", "gender,email\nM,a@planted.org\nF,b@planted.org\nF,c@planted.org"),
    ],
)
def test_plain_words_and_numbers_are_masked_where_they_tell_of_someone(project, table, text):
    (project / f"{table}.csv").write_text(text + "\n")
    project.run("init", f"{table}.csv", "--header-row", "1")
    assert re.split("[,\n]", text)[0] in yaml.safe_load((project / "bokashi.yml").read_text())["columns"][table]


def test_init_masks_each_column_at_which_the_watch_would_stop(project, postgres):
    source = postgres.create("""create table cities (name text); create table states (name text);
        create table regions (name text);
        insert into cities values ('Priya Okonkwo'), ('New York');
        insert into states values ('New York'), ('West Virginia');
        insert into regions values ('West Virginia')""")
    project.run("init", source)
    project.run("verify", project.copy(source), "--source", source)


def test_a_uuid_is_a_key_only_if_it_leads_somewhere_and_the_sources_own_names_are_codes(project, postgres):
    source = postgres.create("""create table widgets (id uuid, cf_renewal int); create table gadgets (id uuid);
        create table hits (hit_id uuid, li_fat_id text, target_id uuid, context text); create table fields (name text);
        insert into widgets select gen_random_uuid() from generate_series(1, 20);
        insert into gadgets select gen_random_uuid() from generate_series(1, 20);
        insert into hits select gen_random_uuid(), gen_random_uuid(), id, 'hits'
            from (select id from widgets union all select id from gadgets) it;
        insert into fields values ('cf_renewal')""")
    project.run("init", source)
    masked = yaml.safe_load((project / "bokashi.yml").read_text())["columns"]
    assert {table: list(it) for table, it in masked.items()} == {"public.hits": ["li_fat_id"]}
    project.run("verify", project.copy(source), "--source", source)


def test_an_address_under_a_rare_key_does_not_turn_a_documents_other_values_into_addresses(project, postgres):
    source = postgres.create("""create table logs (data jsonb);
        insert into logs select jsonb_build_object('step', n) from generate_series(1, 30) n;
        insert into logs values ('{"to_users": [[9, "ngozi@planted.org"]]}')""")
    project.run("init", source)
    copy = project.copy(source)
    assert set(copy.values("select jsonb_typeof(data -> 'step') from logs")) == {"number", None}
    assert "planted" not in "".join(copy.values("select data::text from logs"))


def test_a_persons_id_in_another_system_is_masked_even_where_a_log_repeats_it(project, postgres):
    source = postgres.create("""create table users (id int, email text, keycloak_id uuid);
        insert into users select n, n || '@planted.org', gen_random_uuid() from generate_series(1, 30) n;
        create table logs as select keycloak_id as user_id from users, generate_series(1, 2)""")
    project.run("init", source)
    dump = "\n".join(project.copy(source).dump("--data-only"))
    assert not [it for it in source.values("select keycloak_id::text from users") if it in dump]


def test_a_uuid_joins_with_itself_in_a_document_and_a_phone_keeps_a_countrys_code(project, postgres):
    source = postgres.create("""create table sessions (uuid uuid primary key); create table stores (sess jsonb);
        create table customers (phone text, mobile text unique);
        insert into sessions select gen_random_uuid() from generate_series(1, 40);
        insert into stores select jsonb_build_object('session_id', uuid) from sessions;
        insert into customers select '+4479862763' || n, '+4479551204' || n from generate_series(10, 50) n""")
    project.run("init", source)
    copy = project.copy(source)
    assert copy.values("select count(*) from sessions join stores on uuid::text = sess ->> 'session_id'") == [40]
    assert not {*copy.values("table sessions")} & {*source.values("table sessions")}
    for phone, mobile in copy.rows("table customers"):
        assert re.fullmatch(r"\+120255501\d\d", phone) and re.fullmatch(r"\+44\d{10}", mobile)
    project.run("verify", copy, "--source", source)


def test_a_flag_or_a_date_that_tells_of_health_or_a_record_is_masked(project, postgres):
    source = postgres.create("""create table applicants (id int, is_admin boolean,
            has_spent_convictions boolean not null, is_pregnant int, date_of_death date, base_pay numeric(9, 2));
        insert into applicants values (1, true, true, 1, '2020-02-03', 51000)""")
    project.run("init", source)
    assert project.copy(source).rows("table applicants") == [(1, True, False, None, None, None)]


def test_bytes_in_a_key_stay_apart_and_join(project, postgres):
    source = postgres.create(r"""create extension hstore;
        create table passkeys (handle bytea primary key, digest bytea not null check (length(digest) = 32),
            more hstore not null);
        create table uses (handle bytea references passkeys);
        insert into passkeys select int2send(n::int2) || repeat('planted', n % 9)::bytea, sha256(int4send(n)),
            'a=>planted' from generate_series(1, 200) n;
        insert into passkeys select set_byte('\x00', 0, n), sha256(''), '' from generate_series(0, 255) n;
        insert into uses select handle from passkeys""")
    project.run("init", source)
    copy = project.copy(source)
    lengths = "select length(handle), count(*) from passkeys join uses using (handle) group by 1 order by 1"
    assert copy.rows(lengths) == source.rows(lengths)
    assert not re.search(f"planted|{b'planted'.hex()}", "\n".join(copy.dump("--data-only")))


@pytest.mark.slow
def test_bytes_are_scrambled_alike_on_every_engine(project, postgres, mariadb):
    keys = [bytes(range(n, 3 * n)).hex() for n in range(0, 40, 3)]

    def table(kind, spelling):
        return f"create table t (n int, k {kind}); insert into t values " + ", ".join(
            f"({n}, {spelling.format(it)})" for n, it in enumerate(keys)
        )

    project.rules({"t.k": "scramble"})
    source = postgres.create(table("bytea", r"'\x{}'"))
    expected = project.copy(source).values("select encode(k, 'hex') from t order by n")
    assert [len(it) for it in expected] == [len(it) for it in keys] and set(expected) & set(keys) == {""}
    query, copy = "select lower(hex(k)) from t order by n", Database(mariadb, "scrambled")
    project.run("copy", mariadb.create(table("varbinary(99)", "x'{}'")), copy)
    assert copy.values(query) == expected
    project.run("copy", DuckFile(project / "a.duckdb", table("blob", "unhex('{}')")), "b.duckdb")
    assert [it for (it,) in DuckFile(project / "b.duckdb").run(query)] == expected
    project.run("copy", source, "raw/", "--tier", "raw")
    project.run("copy", "raw", "out")
    (path,) = (project / "out").rglob("*.parquet")
    assert [it.hex() for it in module("pyarrow.parquet").read_table(path)["k"].to_pylist()] == expected


def test_a_birth_date_that_is_no_date_gets_a_mask_that_can_take_it(project):
    born = [315532800000 + n * 97 * 86400000 for n in range(20)]
    rows = ", ".join(f"({it}, {it}, {it}, x'{it:016x}')" for it in born)
    source = SqliteFile(
        project / "a.sqlite",
        f"""create table users (birthday datetime not null, dob date, birth_date text,
            handle blob primary key not null);
        insert into users values {rows}""",
    )
    (project / "in").mkdir()
    (project / "in/users.csv").write_text(f"birthday,dob\n{born[0]},1980-01-02\n{born[1]},unknown\n")
    for place, copy in [("in", "out"), ("a.sqlite", "b.sqlite")]:
        (project / "bokashi.yml").unlink(missing_ok=True)
        project.run("init", place)
        project.run("copy", place, copy, "--tier", "weak")
    assert re.fullmatch(r"birthday,dob\n(\d{12},\n){2}", (project / "out/users.csv").read_text())
    copy = SqliteFile(project / "b.sqlite")
    assert set(copy.rows("select birthday, dob, typeof(handle), length(handle) from users")) == {(0, None, "blob", 8)}
    for column in ["birth_date", "handle"]:
        assert not set(copy.rows(f"select {column} from users")) & set(source.rows(f"select {column} from users"))


def test_write_removes_the_rules_of_dropped_columns(project, app):
    app.rows("alter table users drop photo, drop is_admin; drop table tokens; alter table genre add position int")
    report = json.loads(project.run("scan", app, "--write", "--json").stdout)
    text = (project / "bokashi.yml").read_text()
    assert report["added"] == 1 and not [it for it in ["photo", "is_admin", "tokens"] if it in text]
    assert "matches no" not in project.run("check", app).stderr


def test_fakes_are_in_the_language_of_the_data(project):
    project.run(
        "fake", "--rows", 40, "--out", "in/顧客.csv", "--columns", "氏名=ja.name,カナ=ja.name_kana,住所=ja.address"
    )
    project.run("init", "in")
    project.run("copy", "in", "out")
    before, after = ((project / it / "顧客.csv").read_text().splitlines()[1:] for it in ["in", "out"])
    assert not set(before) & set(after)
    assert all(re.fullmatch(r"[ぁ-ヶ一-龥々 ]+,[ァ-ヶー ]+,\w{2,3}[都道府県].+", line) for line in after)


def test_masks_for_live_use_run_in_sql(project, postgres):
    project.run("init", postgres.create(APP), "--live")
    assert not re.search(r"default: (scramble|\{ json)", (project / "bokashi.yml").read_text())


CHECKED = """create table t (a text check (a like '%@%'), b text check (length(b) < 6), c text check (c <> ''));
    insert into t values ('x@y.jp', 'short', 'z')"""


@pytest.mark.parametrize("engine", ["postgres", "sqlite"])
def test_every_mask_that_breaks_a_check_is_named_at_once(project, postgres, engine):
    source = postgres.create(CHECKED) if engine == "postgres" else SqliteFile(project / "a.sqlite", CHECKED)
    copy = postgres.new_name() if engine == "postgres" else "b.sqlite"
    project.masks(a="hash", b="redact", c="hash")
    for arguments in [["check", source], ["copy", source, copy, "--dry-run"]]:
        error = project.run(*arguments, status=None).stderr
        assert error.startswith("error" if engine == "postgres" else "warning")
        assert "column `a`" in error and "column `b`" in error and "column `c`" not in error and "x@y" not in error

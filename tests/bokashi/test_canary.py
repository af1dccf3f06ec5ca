"""Every command runs over a canary value and a canary pepper, well and badly. Neither shows anywhere."""

import hashlib
import re

from duckdb_file import DuckFile
from inbox import HEADER
from manifest import Manifest
from support import module

CANARY = "zqcanary"
PEPPER = f"{CANARY} pepper, long enough"
SECRETS = [CANARY, CANARY.encode().hex(), hashlib.sha256(PEPPER.encode()).hexdigest()[:20]]
ROW = f"{CANARY}@example.jp,{CANARY},1990-01-02,gold\n"


def test_no_command_shows_a_value_or_the_key(project, inbox):
    shop, ran, start = inbox.shop, set(), len(inbox.shop.server.log())

    def check(text, where):
        assert not any(secret in text.lower() for secret in SECRETS), (where, text)

    def run(status, *arguments, pepper=PEPPER):
        ran.add(arguments[0])
        result = shop.run(*arguments, status=status, env={"BOKASHI_PEPPER": pepper})
        check(result.stdout + result.stderr, arguments)
        assert "internal fault" not in result.stderr

    def both(status, *arguments, **options):
        run(status, *arguments, **options)
        run(status, *arguments, "--json", **options)

    def with_mask(mask, status, *arguments, tag="mail"):
        before, shop.tags[tag] = shop.tags[tag], {"default": mask}
        both(status, *arguments)
        shop.tags[tag] = before

    # By COPY, since this test's own statements are logged too.
    with shop.owner.connect() as connection:
        connection.execute("alter table raw.customers add check (mail like '%@%'), drop constraint customers_mail_key")
        with connection.cursor().copy(
            "copy raw.customers (mail, name, birthday, rank) from stdin (format csv)"
        ) as rows:
            rows.write(ROW)
    shop.server.rows("alter role keeper createdb")
    dev, failing_sql = shop.server.new_name(), {"sql": "cast(cast(val as integer) as text)"}

    run(0, "key", "init", "shop")
    for arguments in [["plan", "shop"], ["plan", "shop", "--sql"], ["apply", "shop", "--yes"], ["verify", "shop"]]:
        both(0, *arguments)
    for arguments in [["access", "shop", "--html", "access.html"], ["check", "shop"], ["scan", "shop"], ["schema"]]:
        both(0, *arguments)
    both(0, "audit", "shop")
    both(0, "doctor", "shop")
    both(2, "elevate", "shop", "pii", "--for", "1h", "--reason", "a ticket")
    both(0, "key", "fingerprint", "shop")
    both(0, "key", "sql", "--dialect", "snowflake")
    both(0, "sql", "mail", "--dialect", "postgres")
    both(0, "conform", "shop", "--type", "uuid")
    both(0, "completions", "bash")
    both(0, "fake", "--rows", 3, "--out", "fake.csv", "--replace")
    run(0, "init", shop.owner, "--policy", "new.yml")
    run(0, "copy", "shop", dev, "--tier", "weak")
    both(0, "copy", "shop", "out", "--replace", "--format", "csv")

    # The hash breaks the CHECK, and the server's error would quote the row.
    both(2, "copy", "shop", dev, "--replace")
    both(2, "copy", "shop", dev, "--replace", pepper=f"another {PEPPER}")
    both(2, "copy", "shop", dev, "--replace", pepper=CANARY)
    both(1, "key", "fingerprint", "shop", pepper=f"another {PEPPER}")
    for place in ["postgres://keeper:{}@127.0.0.1:{}/none", "postgres://u:a/{}@127.0.0.1:{}", "mysql://u:{}@h:{}"]:
        for command in ["scan", "plan", "verify"]:
            both(2, command, place.format(CANARY, shop.server.port))
    both(2, "serve", f"postgres://u:{CANARY}@127.0.0.1")
    shop.owner.rows("grant select on raw.customers to bi")
    both(1, "verify", "shop")
    shop.owner.rows("revoke select on raw.customers from bi")

    duck = DuckFile(project / "shop.duckdb", "create schema raw")
    duck.run("""create table raw.customers (
        id int, mail text primary key check (mail like '%@%'), name text, birthday date, rank text)""")
    for status, rows in [
        (0, ROW.replace("@", "2@")),
        (1, ROW.replace("1990-01-02", CANARY)),
        (1, ROW.replace("@", "")),
        (1, ROW + ROW.replace("gold", "silver")),
        (1, ROW.replace("@", "@" + "x" * 80).replace("gold", f"gold,{CANARY}")),
        (1, f'"{ROW}'),
    ]:
        inbox.put(HEADER + rows)
        for place in [inbox.operator, "shop", duck]:
            both(status, "load", "people", place)
    inbox.put(ROW * 2)
    both(1, "load", "people", "shop")
    both(0, "scan", duck)
    with_mask(failing_sql, 2, "copy", duck, "dev.duckdb", tag="name")

    shop.clear["raw.customers"] = ["rank", "i*"]
    book = module("openpyxl").Workbook()
    for row in [HEADER, ROW.replace("1990-01-02", CANARY)]:
        book.active.append(row.strip().split(","))
    book.save(project / "customers.xlsx")
    both(2, "copy", "customers.xlsx", "out.csv", "--tier", "weak")
    for text in [ROW * 2, f'{HEADER}"{ROW}', f"{HEADER}{CANARY},{ROW}", HEADER + ROW.replace("1990", CANARY)]:
        (project / "customers.csv").write_text(text)
        both(2, "copy", "customers.csv", "out.csv", "--tier", "weak")
        both(None, "scan", "customers.csv")
    (project / "customers.csv").write_text(HEADER + ROW)
    for mask in ["permute", {"bucket": 5}, {"json": {"paths": {"$.a": "hash"}}}]:
        with_mask(mask, 2, "copy", "customers.csv", "out.csv")

    with_mask(failing_sql, 2, "copy", "shop", "out", "--replace")
    run(0, "key", "rotate", "shop", "--yes", pepper=f"another {PEPPER}")
    run(0, "key", "rotate", "shop", "--yes")
    run(0, "remove", "shop", "--yes")
    check(shop.server.log()[start:], "the server's log")
    check("\n".join(dev.dump()), "the copy")

    manifest = Manifest(project)
    manifest.model("m", f"select mail from raw.users where mail = '{CANARY}'")
    manifest.model("broken", f"select '{CANARY}' '{CANARY}' '{CANARY}' from")
    manifest.write()
    shop.policy = manifest.policy
    both(None, "lineage", "--html", "lineage.html")
    both(1, "check")
    both(None, "dbt", "package", "package")

    written = ["access.html", "lineage.html", "new.yml", "fake.csv"]
    for path in [
        *(project / name for name in written),
        *(project / "out").iterdir(),
        *project.folder.glob("package/**/*.*"),
    ]:
        check(path.read_text(), path)
    assert ran == set(re.findall(r"(?m)^  ([a-z]+) ", project.run("--help").stdout)) - {"help"}

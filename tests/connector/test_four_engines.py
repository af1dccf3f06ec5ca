"""The point of it all: tables that were masked in four places still join."""

from duckdb_file import DuckFile
from support import hashed

MAILS = ["taro@example.com", "花子@例え.jp", "it's@example.org", *(f"user{n}@example.jp" for n in range(200))]


def test_four_engines_join_on_the_hashed_email(project, postgres, trino, trino_key):
    values = ", ".join("({}, '{}')".format(n, mail.replace("'", "''")) for n, mail in enumerate(MAILS))
    rows = f"as select id, cast(mail as varchar) as mail from (values {values}) as t (id, mail)"
    (project / "signups.csv").write_text("id,mail\n" + "".join(f"{n},{mail}\n" for n, mail in enumerate(MAILS)))
    duck, masked_duck = DuckFile(project / "in.duckdb", f"create table visits {rows}"), DuckFile(project / "out.duckdb")
    masked_lake = trino.new_name("lake")

    project.rules({"*.mail": "hash"})
    project.run("copy", "signups.csv", "out.csv")
    masked_postgres = project.copy(postgres.create(f"create table orders {rows}"))
    project.run("copy", duck, masked_duck)
    project.rules({"*.mail": "hash"}, key_table=trino_key)
    project.run("copy", trino.create(f"create table clicks {rows}"), masked_lake)

    with masked_duck.connect() as connection:
        for name, source in {"orders": masked_postgres, "clicks": masked_lake}.items():
            connection.execute(f"create table {name} (id integer, mail text)")
            connection.executemany(f"insert into {name} values (?, ?)", source.rows(f"select * from {name}"))
        joined = connection.execute(f"""
            select mail, signups.id, orders.id, visits.id, clicks.id from '{project / "out.csv"}' as signups
            full join orders using (mail) full join visits using (mail) full join clicks using (mail) order by 2""")
        assert joined.fetchall() == [(hashed(mail), n, n, n, n) for n, mail in enumerate(MAILS)]

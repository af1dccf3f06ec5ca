"""The quick start and the guides, followed as a reader would, and the links of all pages."""

import csv
import os
import re
import subprocess
from pathlib import Path

import pytest
from dbt_project import OFFLINE
from support import BINARY, ROOT, missing, module

FENCED = r"(?ms)^```(\w*)\n(.*?)^```"
PAGES = [*ROOT.glob("README*.md"), ROOT / "ARCHITECTURE.md", ROOT / "CHANGELOG.md", *ROOT.glob("docs/**/*.md")]


def lines(text):
    # Some keys are drawn, so digests differ. So does the server's address.
    return [re.sub(r"[0-9a-f]{32}|@[\w.]+:\d+", "", line).rstrip() for line in text.splitlines() if line.strip(" .")]


class Reader:
    """Does what a page says, in an empty folder.

    A block is a file if the paragraph before it says "save ... as `NAME`" or "add ... to `NAME`". An `sh` block is run,
    and must succeed unless it ends with `# exits N`. A `text` block has lines that the last commands printed, and any
    other `yaml` block has keys that are in the policy by then.
    """

    def __init__(self, project):
        self.project, self.printed = project, ""
        (project / "bin").mkdir()
        (project / "bin/bokashi").symlink_to(Path(BINARY).resolve())
        path = f"{project / 'bin'}:{os.environ['PATH']}"
        self.variables = project.environment({**OFFLINE, "PATH": path, "LC_ALL": "C.UTF-8", "BOKASHI_PEPPER": None})

    def follow(self, page, sql=None, address=""):
        """`sql` runs the SQL blocks that are no files. `address` is added to a connection, to lead it to a stand-in."""
        parts = re.split(FENCED, (ROOT / page).read_text())
        for prose, language, block in zip(parts[::3], parts[1::3], parts[2::3], strict=False):
            lead = " ".join(prose.strip().split("\n\n")[-1].split())
            if file := re.search(r"(?i)\b(save|add) (?:this|these|it|the file)\b[a-z ]* `(?:~/)?(\S+)`", lead):
                path = self.project / file[2]
                path.parent.mkdir(exist_ok=True)
                with path.open("w" if file[1].lower() == "save" else "a") as opened:
                    opened.write(block + (address if language == "toml" else ""))
            elif language == "sh":
                self.run(block)
            elif language == "text" and "will differ" not in lead:
                rest = iter(lines(self.printed))
                assert [line for line in lines(block) if line not in rest] == [], self.printed
            elif language == "yaml":
                written = module("yaml").safe_load((self.project / "bokashi.yml").read_text())
                assert module("yaml").safe_load(block).items() <= written.items()
            elif language == "sql":
                sql(block)

    def run(self, commands):
        """Variables that the commands export last until the page ends."""
        options = {"cwd": self.project.folder, "env": self.variables, "text": True}
        answer = "y\n" if "# answer y" in commands else ""
        command = ["bash", "-eo", "pipefail", "-c", f"{commands}env -0 > .variables"]
        result = subprocess.run(command, input=answer, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, **options)
        self.printed, status = result.stdout, re.search(r"# exits (\d)\n$", commands)
        assert result.returncode == (int(status[1]) if status else 0), commands + self.printed
        if not status:
            self.variables = dict(it.split("=", 1) for it in (self.project / ".variables").read_text().split("\0")[:-1])


@pytest.fixture
def reader(project):
    return Reader(project)


@pytest.fixture
def server(reader, server_for_roles):
    reader.variables |= {"PGHOST": "127.0.0.1", "PGPORT": str(server_for_roles.port)}
    yield server_for_roles
    server_for_roles.empty()


def rows(path):
    return list(csv.reader(path.read_text().splitlines()))


def test_the_quick_start_masks_the_new_table_too(project, reader):
    reader.follow("docs/tutorial.md")
    assert "4111111111111111" not in (project / "masked/cards.csv").read_text()


@pytest.mark.parametrize("page", ["README.md", "README.ja.md"])
def test_a_readme_s_two_commands_turn_its_first_table_into_its_second(project, reader, page):
    text = (ROOT / page).read_text()
    tables = [re.sub(r"\|-.*\n", "", table) for table in re.findall(r"(?m)(?:^\|.*\n)+", text)]
    before, after = ([line.strip("| ").split(" | ") for line in table.splitlines()] for table in tables[:2])
    (project / "data").mkdir()
    (project / "data/users.csv").write_text("".join(",".join(row) + "\n" for row in before))
    reader.variables["BOKASHI_PEPPER"] = "only-for-this-example"
    reader.run(re.search(FENCED, text)[2])
    assert rows(project / "masked/users.csv") == after


def test_the_developers_database_has_every_order_and_no_real_person(reader, server):
    reader.follow("docs/guides/dev-database.md")
    with server.connect("shop_dev") as dev:
        copied = dev.execute("select users::text, phone from users join orders on user_id = users.id").fetchall()
    assert len(copied) == 3 and not re.search("(?i)okonkwo|lindqvist|quince", str(copied))


def test_the_vendor_gets_one_table_without_names(project, reader):
    reader.follow("docs/guides/vendor-export.md")
    [sent] = (project / "exports/vendor").glob("*.csv")
    assert [row[1:3] for row in rows(sent)[1:]] == [["", ""]] * 1000


def test_live_masks_leave_nothing_to_plan(reader, server):
    reader.follow("docs/guides/live-masks.md")
    reader.run("bokashi plan prod --check\nbokashi scan prod --write\nbokashi remove prod --yes\n")


def test_the_operator_s_file_is_loaded_and_purged(project, reader, server):
    reader.follow("docs/guides/loads.md")
    with server.connect("mailing") as mailing:
        assert mailing.execute("select count(*) from bokashi_loads.history").fetchall() == [(2,)]
    assert not list((project / "inbox").iterdir())


@pytest.mark.slow
def test_plain_dbt_builds_until_a_model_changes(project, reader, server):
    (project / "bin/dbt").symlink_to(Path(os.environ.get("DBT") or missing("DBT, the path of dbt,")).resolve())
    reader.follow("docs/guides/dbt.md")
    reader.run("dbt build\nbokashi plan prod --check\n")
    model = project / "models/customers.sql"
    model.write_text(model.read_text().replace(", plan", ", email as plan"))
    reader.run("dbt build # exits 1\n")
    assert "bokashi dbt build" in reader.printed


@pytest.mark.slow
def test_the_first_day_on_snowflake_masks_the_analyst_s_rows(reader):
    module("fakesnow")
    with module("snowflake_stand_in").running() as account:

        def run_as_administrator(script):
            script = re.sub("--.*", "", script).replace("PUBLIC_KEY", reader.printed.rpartition("\n")[2])
            for statement in script.split(";")[:-1]:
                account.sql(statement.strip(), role="ACCOUNTADMIN")

        address = f'protocol = "http"\nhost = "127.0.0.1"\nport = {account.port}\n'
        reader.variables = {name: it for name, it in reader.variables.items() if not name.startswith("SNOWFLAKE_")}
        reader.follow("docs/guides/snowflake.md", sql=run_as_administrator, address=address)
        [row] = account.sql("select name, email from shop.sales.customers", role="ANALYST")
        assert list(row.values()) == ["M****", "*****@example.com"]


def anchors(page):
    """As GitHub makes them."""
    found = []
    for heading in re.findall(r"(?m)^#+ (.*)", re.sub(FENCED, "", page.read_text())):
        anchor = re.sub(r"[^\w -]", "", re.sub(r"\]\(.*?\)", "", heading).lower()).replace(" ", "-")
        found.append(next(it for it in [anchor, *(f"{anchor}-{n}" for n in range(1, 99))] if it not in found))
    return found


def links(page):
    prose = re.sub(r"`[^`\n]*`", "", re.sub(FENCED, "", page.read_text()))
    for link in re.findall(r"\]\((?!\w+:)([^)\s]+)\)", prose):
        name, _, anchor = link.partition("#")
        yield (page.parent / name).resolve() if name else page.resolve(), anchor


def test_every_relative_link_leads_to_a_file_and_a_heading():
    broken = [
        f"{page.relative_to(ROOT)}: {target.name}#{anchor}"
        for page in PAGES
        for target, anchor in links(page)
        if not target.exists() or (anchor and anchor not in anchors(target))
    ]
    assert broken == []


def test_the_index_lists_every_page():
    index = ROOT / "docs/README.md"
    listed = {target for target, _ in links(index)}
    assert {page.resolve() for page in ROOT.glob("docs/**/*.md") if page != index} - listed == set()

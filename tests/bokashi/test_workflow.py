"""examples/workflow as a user runs it, what the dbt guide says of it, and the workflows for GitHub."""

import os
import re
import shutil
import subprocess
from pathlib import Path

from dbt_project import OFFLINE
from support import BINARY, ROOT, missing, module

EXAMPLE = ROOT / "examples/workflow"
NIGHTLY = EXAMPLE / ".github/workflows/bokashi.yml"


def steps(condition):
    every = module("yaml").safe_load(NIGHTLY.read_text())["jobs"]["bokashi"]["steps"]
    return "".join(step["run"] for step in every if condition in step.get("if", ""))


def test_the_script_prints_what_the_guide_shows(project, shop):
    server, dbt = shop.server, os.environ.get("DBT") or missing("DBT, the path of dbt,")
    server.empty()
    made = shutil.ignore_patterns("bokashi", "dbt_packages", "inbox", "target")
    shutil.copytree(EXAMPLE, project.folder, ignore=made, dirs_exist_ok=True)
    (project / "bin").mkdir()
    for name, program in {"bokashi": BINARY, "dbt": dbt}.items():
        (project / "bin" / name).symlink_to(Path(program).resolve())
    variables = {"PATH": f"{project / 'bin'}:{os.environ['PATH']}", "PGHOST": "127.0.0.1", "PGPORT": server.port}
    environment = project.environment({**OFFLINE, **variables, "LC_ALL": "C.UTF-8", "BOKASHI_PEPPER": None})

    def shell(script):
        run = subprocess.run(["bash", "-ec", script], cwd=project.folder, env=environment, capture_output=True)
        assert run.returncode == 0, (run.stdout + run.stderr).decode()
        return run.stdout.decode()

    printed = shell("psql -X -U postgres -f setup.sql; ./run.sh prd")
    shell(steps("== 'pull_request'"))
    printed += shell("./run.sh dev")

    def lines(text):
        # The key is drawn, so digests differ.
        return [re.sub("[0-9a-f]{32}", "", line).rstrip() for line in text.splitlines() if line.strip(" .")]

    shown = "".join(re.findall(r"(?s)```console\n(.*?)```", (ROOT / "docs/guides/dbt.md").read_text()))
    rest = iter(lines(printed))
    assert shown and [line for line in lines(shown) if line not in rest] == [], printed
    with server.connect("prd_app") as prd:
        raw = [mail for (mail,) in prd.execute("select mail from lake.user_info")]
    dump = subprocess.run(["pg_dump", server.url("dev_app")], check=True, capture_output=True, text=True).stdout
    assert len(raw) == 1000 and not any(mail in dump for mail in raw)


def test_the_nightly_run_has_the_script_s_steps():
    script = [line.strip().removesuffix(" >/dev/null") for line in (EXAMPLE / "run.sh").read_text().splitlines()]
    jobs = [line for line in script if line.startswith(("bokashi ", "dbt ", "mkdir "))]
    assert steps("!= 'pull_request'").splitlines() == jobs[3:-1]


def test_actionlint_accepts_the_workflows():
    program = shutil.which("actionlint") or missing("actionlint")
    result = subprocess.run([program, NIGHTLY, ROOT / ".github/workflows/release.yml"], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr

"""Standard input and output."""

import subprocess

import pytest
from support import BINARY, hashed

MAIL = "hanako@example.jp"


@pytest.mark.parametrize("text", ["id;mail\r\n1;{}\r\n", '{{"mail": "{}"}}\n'])
def test_a_piped_table_comes_out_masked_in_its_own_format_and_nothing_stays(project, text):
    project.masks("users", mail="hash")
    (project / "tmp").mkdir()
    result = project.run("copy", "-", "-", "--only", "users", answer=text.format(MAIL), env={"TMPDIR": project / "tmp"})
    assert result.stdout == text.format(hashed(MAIL)).replace("\r", "") and "Copied 1 table" in result.stderr
    assert not list((project / "tmp").iterdir())


def test_a_failed_copy_prints_no_row(project):
    project.masks("stdin", mail="hash")
    result = project.run("copy", "-", "-", answer="id,mail\n" + f"1,{MAIL}\n" * 100_000 + "2\n", status=2)
    assert result.stdout == "" and "standard input: line 100002" in result.stderr


def test_either_end_may_be_a_file(project):
    project.masks("stdin", mail="hash")
    project.run("copy", "-", "out/", answer=f"id,mail\n1,{MAIL}\n")
    assert project.run("copy", "out", "-", "--format", "jsonl").stdout == f'{{"id":"1","mail":"{hashed(MAIL)}"}}\n'
    assert "only text" in project.run("copy", "out", "-", "--format", "parquet", status=2).stderr
    assert "both go to standard output" in project.run("copy", "out", "-", "--json", status=2).stderr


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ('[{"id":1,"name":"Qwzx"}]', "jq -c"),
        ('// users\n{"name":"Qwzx"}\n{"name":"Qwzx"}', "line"),
        ("PAR1", "plain text"),
    ],
)
def test_what_is_no_table_is_never_printed_as_a_header(project, text, said):
    project.policy(tags={"name": "hash"}, columns={"*": {"*name*": "name"}}, clear={"*": ["*"]})
    result = project.run("copy", "-", "-", answer=text, status=2)
    assert said in result.stderr and "Qwzx" not in result.stdout + result.stderr


def test_a_piped_table_is_written_under_its_name_and_never_over_its_source(project):
    project.masks("users", mail="hash")
    project.run("copy", "-", "out/", "--only", "users", answer=f"id\tmail\n1\t{MAIL}\n")
    assert (project / "out/users.tsv").read_text() == f"id\tmail\n1\t{hashed(MAIL)}\n"
    assert "name the file" in project.run("verify", "out", "--source", "-", status=2).stderr
    with (project / "out/users.tsv").open() as source:
        command = [BINARY, "copy", "-", "out/users.tsv", "--replace", "--only", "users"]
        run = subprocess.run(command, cwd=project.folder, env=project.environment(), stdin=source, capture_output=True)
    assert b"is the source" in run.stderr

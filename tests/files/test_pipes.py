"""Standard input and output."""

import pytest
from support import hashed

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

"""`scrub` with a language model. The binary must have the feature `model`."""

import csv
import http.server
import json
import threading

import pytest
from support import ROOT, Project

MODEL = "dslim/distilbert-NER"
CACHE = {"XDG_CACHE_HOME": ROOT / "target/tools/models"}
FILLER = "The parcel was held at the depot for a week. " * 60
TEXTS = {
    "Krisztián Szöllösy ordered a lamp for Priya Okonkwo in Leeds.": "[name] ordered a lamp for Ann Lee in Leeds.",
    "The €５ fee &amp; 電話 bill are paid. Krisztián Szöllösy said so, at 090-8123-4567.": (
        "The €５ fee &amp; 電話 bill are paid. [name] said so, at [phone]."
    ),
    FILLER + "Then Ignatius Vandersloot signed for it.": FILLER + "Then [name] signed for it.",
    "Nothing personal here.": "Nothing personal here.",
    "": "",
}


@pytest.fixture
def project(tmp_path):
    with (tmp_path / "t.csv").open("w", newline="") as file:
        csv.writer(file).writerows([["name", "body"], *(["Priya Okonkwo", it] for it in TEXTS)])
    return Project(tmp_path)


def copy(project, model, status=0, **env):
    project.masks(name={"constant": "Ann Lee"}, body={"scrub": {"model": model}})
    result = project.run("copy", "t.csv", "out.csv", "--replace", status=status, env={**CACHE, **env})
    if status:
        assert not (project / "out.csv").exists()
        return result.stderr
    with (project / "out.csv").open(newline="") as file:
        return [it["body"] for it in csv.DictReader(file)]


def test_from_the_hub_then_offline_and_from_a_folder(project):
    assert copy(project, MODEL) == copy(project, MODEL, HF_HUB_OFFLINE=1) == list(TEXTS.values())
    (project / "out.csv").unlink()
    stored, own = CACHE["XDG_CACHE_HOME"] / "bokashi/models" / MODEL, project / "ner"
    own.mkdir()
    for name in ["tokenizer.json", "model.safetensors"]:
        (own / name).symlink_to(stored / name)
    config = json.loads((stored / "config.json").read_text())
    for change, error in [
        ({"id2label": {"0": "O"}}, "none of its labels"),
        ({"model_type": "gpt2"}, "gpt2"),
        ({"dim": 384}, "cannot be used"),
    ]:
        (own / "config.json").write_text(json.dumps({**config, **change}))
        assert error in copy(project, "ner", status=2)
    (own / "config.json").write_text(json.dumps(config))
    assert copy(project, "ner") == list(TEXTS.values())
    (project / "out.csv").unlink()
    (project / "t.csv").write_text("name,body\nx," + "word " * 220_000)
    assert "at most 1 MiB" in copy(project, "ner", status=2)


def test_a_missing_model(project):
    assert "there is no file" in copy(project, "./nowhere", status=2)

    class Hub(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_error(404)

    with http.server.HTTPServer(("127.0.0.1", 0), Hub) as hub:
        threading.Thread(target=hub.serve_forever, daemon=True).start()
        environment = {"HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}", "XDG_CACHE_HOME": project / "cache"}
        error = copy(project, "nobody/nothing", status=2, **environment)
        hub.shutdown()
    assert "`nobody/nothing`" in error and "404" in error
    assert not list((project / "cache/bokashi/models/nobody").iterdir())

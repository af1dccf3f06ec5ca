"""Each way of connecting succeeds or fails as it does for psql."""

import shutil
import subprocess
from urllib.parse import quote

import postgres_server
import pytest
from support import missing

pytestmark = pytest.mark.every_version
PASSWORD = "s3cr3t:p@ss/\\w?"
HBA = """local all postgres trust
local all app scram-sha-256
hostssl all app 127.0.0.1/32 scram-sha-256
hostssl all certified 127.0.0.1/32 cert
hostnossl all plain 127.0.0.1/32 trust
"""


@pytest.fixture(scope="module")
def pki(tmp_path_factory):
    if not shutil.which("openssl"):
        missing("openssl")
    folder = tmp_path_factory.mktemp("pki")

    def issue(name, subject, extra=""):
        key = f"-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout {name}.key"
        command = f"openssl req -x509 {key} -out {name}.crt -days 2 -subj /CN={subject} {extra}"
        subprocess.run(command.split(), cwd=folder, check=True, capture_output=True)

    signed = "-CA ca.crt -CAkey ca.key -addext basicConstraints=CA:false"
    issue("ca", "right")
    issue("wrong", "wrong")
    issue("server", "server", f"{signed} -addext subjectAltName=DNS:localhost")
    issue("common_name", "localhost", signed)
    issue("self_signed", "localhost")
    issue("client", "certified", signed)
    return folder


def tls_server(pki, name):
    files = {"pg_hba.conf": HBA, "ca.crt": (pki / "ca.crt").read_text()}
    files |= {f"server.{kind}": (pki / f"{name}.{kind}").read_text() for kind in ("crt", "key")}
    return postgres_server.running("-c ssl=on -c ssl_ca_file=ca.crt", files)


@pytest.fixture(scope="module")
def server(pki, postgres_programs):
    with tls_server(pki, "server") as server:
        server.rows(
            f"create role app login password '{PASSWORD}' createdb; create role certified login; create role plain login"
        )
        yield server


def connects(project, url, env=None):
    project.rules()
    ours = project.run("check", url, status=None, env=env)
    theirs = subprocess.run(
        ["psql", "-Xwc", "select", url], env=project.environment(env), capture_output=True, text=True
    )
    assert (ours.returncode == 0) == (theirs.returncode == 0), (ours.stderr, theirs.stderr)
    assert "s3cr3t" not in ours.stdout + ours.stderr
    return ours.returncode == 0


@pytest.mark.parametrize(
    ("login", "options", "expected"),
    [
        ("app@localhost", "", True),
        ("app@localhost", "sslmode=disable", False),
        ("app@localhost", "sslmode=allow", True),
        ("app@localhost", "sslmode=require&channel_binding=require", True),
        ("app@localhost", "sslmode=require&sslrootcert=PKI/wrong.crt", False),
        ("app@localhost", "sslmode=verify-ca", False),
        ("app@other.invalid", "sslmode=verify-ca&sslrootcert=PKI/ca.crt", True),
        ("app@other.invalid", "sslmode=verify-full&sslrootcert=PKI/ca.crt", False),
        ("app@localhost", "sslmode=verify-full&sslrootcert=PKI/ca.crt", True),
        ("app@localhost", "sslmode=verify-full&sslrootcert=PKI/wrong.crt", False),
        ("app@localhost", "sslmode=verify", False),
        ("app@localhost", "sslmdoe=require", False),
        ("app:s3cr3t-wrong@localhost", "", False),
        ("plain@localhost", "", True),
        ("plain@localhost", "sslmode=require", False),
        ("certified@localhost", "", False),
        ("certified@localhost", "sslcert=PKI/client.crt&sslkey=PKI/client.key", True),
    ],
)
def test_sslmode(project, pki, server, login, options, expected):
    url = f"postgres://{login}:{server.port}/postgres?{options.replace('PKI', str(pki))}"
    assert connects(project, url, {"PGPASSWORD": PASSWORD, "PGHOSTADDR": "127.0.0.1"}) == expected


@pytest.mark.parametrize(("name", "root"), [("common_name", "ca"), ("self_signed", "self_signed")])
def test_certificates_without_alternative_names(project, postgres_programs, pki, name, root):
    with tls_server(pki, name) as server:
        server.rows("create role app login password 'p'")
        options = f"hostaddr=127.0.0.1&sslmode=verify-full&sslrootcert={pki}/{root}.crt"
        assert connects(project, f"postgres://app:p@localhost:{server.port}/postgres?{options}")
        assert not connects(project, f"postgres://app:p@other.invalid:{server.port}/postgres?{options}")


def test_urls_variables_sockets_and_services(project, server):
    variables = {
        "PGHOST": server.folder,
        "PGPORT": server.port,
        "PGUSER": "app",
        "PGDATABASE": "postgres",
        "PGPASSWORD": PASSWORD,
    }
    assert connects(project, "postgres://", variables)
    assert not connects(project, "postgres:///other", variables)
    login = f"app:{quote(PASSWORD, safe='')}"
    assert connects(project, f"postgresql://{login}@{quote(str(server.folder), safe='')}:{server.port}/postgres")
    assert connects(
        project, f"postgres://{login}@{quote(str(project.folder), safe='')},127.0.0.1:{server.port}/postgres"
    )
    (project / ".pg_service.conf").write_text(
        f"[prod]\nhost=127.0.0.1\nport={server.port}\nuser=plain\ndbname=postgres\n[x]\n"
    )
    assert connects(project, "postgres://?service=prod")
    unescaped = project.run("check", f"postgres://app:{PASSWORD}@127.0.0.1:{server.port}/postgres", status=2).stderr
    assert "malformed" in unescaped and "s3cr3t" not in unescaped


def test_a_whole_copy_with_a_password_file(project, pki, server):
    source, copy = (
        server.create("create table t as select 1 as a; grant select on t to app").used_by("app"),
        server.new_name().used_by("app"),
    )
    escaped = PASSWORD.replace("\\", "\\\\").replace(":", "\\:")
    lines = [
        "# comment",
        "*:*:*:other:x",
        *(f"127.0.0.1:{server.port}:{database.name}:app:{escaped}" for database in (source, copy)),
    ]
    (project / ".pgpass").write_text("\n".join(lines))
    (project / ".pgpass").chmod(0o644)
    assert not connects(project, str(source))
    (project / ".pgpass").chmod(0o600)
    assert connects(project, str(source))
    project.run("copy", source, copy, env={"PGSSLMODE": "verify-ca", "PGSSLROOTCERT": pki / "ca.crt"})
    assert copy.used_by("postgres").values("table t") == [1]

"""Option files, TLS, and errors that say what is wrong and hold no secret."""

import contextlib
import datetime as dt
import socket
import threading

import mysql_server
import pytest
from support import module

SECRET = "s3cret#\\ 'x"
TABLE = "create table t (id int primary key, txt text); insert into t values (1, 'a')"


def error(project, url, **options):
    result = project.run("copy", url, "out", status=2, **options)
    assert "s3cret" not in result.stdout + result.stderr and not (project / "out").exists()
    return result.stderr


def test_credentials_and_bad_places(project, mysql):
    source = mysql.create(TABLE)
    quoted = SECRET.replace("\\", "\\\\").replace("'", "''")
    mysql.rows(f"create user etl@localhost identified by '{quoted}'; grant select on {source.name}.* to etl@localhost")
    project.rules()
    host = f"127.0.0.1:{mysql.port}"
    for url, cause in [
        (f"mysql://etl:s3cret@{host}/{source.name}", "Access denied"),
        (f"mysql://etl:1/s3cret@{host}/{source.name}", "malformed"),
        (f"mysql://etl:1?s3cret@{host}/{source.name}", "malformed"),
        (f"mariadb://etl:s3cret@{host}", "names no database"),
        (f"{source}?s3cret=1", "unknown parameter"),
        (f"{source}?ssl-mode=s3cret", "VERIFY_IDENTITY"),
        (f"mysql://root@{host}/missing", "Unknown database"),
    ]:
        assert cause in error(project, url)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"mysql://etl:s3cret@127.0.0.1:{silent.getsockname()[1]}/x?connect-timeout=1"
        assert "no MySQL server answers" in error(project, url)

    project.run("check", source.used_by("etl"), env={"MYSQL_PWD": SECRET})
    (project / "more.cnf").write_text('[mysqld]\nuser = no\n[client]\nuser = etl\npassword = "s3cret#\\\\ \'x" # why\n')
    (project / ".my.cnf").write_text(
        f"[client]\nport={mysql.port}\nhost=127.0.0.1\nloose_user=no\n!include {project / 'more.cnf'}\n"
    )
    project.run("check", f"mysql:///{source.name}")
    project.run("check", f"mysql:///{source.name}?socket={mysql.folder}/socket")
    copy = mysql.new_name().used_by("etl")
    mysql.rows(
        f"grant all on {copy.name}.* to etl@localhost; grant trigger, execute on {source.name}.* to etl@localhost"
    )
    assert f"`bokashi_old_{copy.name}`" in project.run("copy", source.used_by("etl"), copy, status=2).stderr
    for name in ["new", "old"]:
        mysql.rows(f"grant all on bokashi_{name}_{copy.name}.* to etl@localhost")
    project.run("copy", source.used_by("etl"), copy)
    (project / ".my.cnf").chmod(0o666)
    assert "anyone may write" in error(project, source)


@contextlib.contextmanager
def cutting(server, after):
    """A way to the server that breaks each connection once it has carried so many bytes one way."""

    def carry(source, sink):
        left = after
        with contextlib.suppress(OSError):
            while left > 0 and (data := source.recv(65536)):
                sink.sendall(data)
                left -= len(data)
        for end in (source, sink):
            with contextlib.suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)

    def accept():
        with contextlib.suppress(OSError):
            while True:
                ends = listener.accept()[0], socket.create_connection(("127.0.0.1", server.port))
                for pair in (ends, ends[::-1]):
                    pair[0].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    threading.Thread(target=carry, args=pair, daemon=True).start()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=accept, daemon=True).start()
        yield lambda database: str(database).replace(str(server.port), str(listener.getsockname()[1]), 1)
        listener.shutdown(socket.SHUT_RDWR)


def test_a_lost_connection_loses_nothing(project, mysql):
    source = mysql.create("create table t (id int primary key, lob longblob); insert into t values (1, 'a')")
    project.rules()
    copy = project.copy(source)
    before, databases = copy.dump(), mysql.databases()
    source.rows("insert into t values (2, repeat('a', 900000)), (3, repeat('b', 900000))")
    with cutting(mysql, 500_000) as through:
        for places in [(through(source), copy), (source, through(copy)), (through(source), "out.sql")]:
            assert "connection to the server was lost" in project.run("copy", *places, "--replace", status=2).stderr
            assert (copy.dump(), mysql.databases()) == (before, databases) and not (project / "out.sql").exists()


def certificate(folder, name):
    """One that signs itself, for 127.0.0.1."""
    x509, crypto = module("cryptography.x509"), "cryptography.hazmat.primitives"
    ec, hashes, forms = (module(f"{crypto}.{it}") for it in ["asymmetric.ec", "hashes", "serialization"])
    key, subject = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string(f"CN={name}")
    now, day = dt.datetime.now(dt.UTC), dt.timedelta(days=1)
    hosts = x509.SubjectAlternativeName([x509.IPAddress(module("ipaddress").ip_address("127.0.0.1"))])
    builder = x509.CertificateBuilder(subject, subject, key.public_key(), 1, now - day, now + day)
    signed = builder.add_extension(hosts, False).sign(key, hashes.SHA256())
    (folder / f"{name}.pem").write_bytes(signed.public_bytes(forms.Encoding.PEM))
    private = key.private_bytes(forms.Encoding.PEM, forms.PrivateFormat.PKCS8, forms.NoEncryption())
    (folder / f"{name}.key").write_bytes(private)


@pytest.mark.slow
def test_tls(project, mariadb):
    for name in ["server", "client"]:
        certificate(project.folder, name)
    project.rules()
    assert "has no TLS" in error(project, f"{mariadb.create(TABLE)}?ssl-mode=REQUIRED")
    files = [
        f"--ssl-cert={project / 'server.pem'}",
        f"--ssl-key={project / 'server.key'}",
        f"--ssl-ca={project / 'client.pem'}",
    ]
    with mysql_server.running("mariadb", *files) as server:
        source = server.create(TABLE)
        server.rows(
            "grant select on *.* to plain@localhost identified by 's3cret' require ssl; grant select on *.* to signed@localhost identified by 's3cret' require x509"
        )
        url = str(source.used_by("plain:s3cret"))
        for options in ["", "?ssl-mode=REQUIRED", "?ssl-ca=server.pem"]:
            project.run("check", url + options)
        assert "Access denied" in error(project, f"{url}?ssl-mode=DISABLED")
        assert "not trusted" in error(project, f"{url}?ssl-ca=client.pem")
        assert "not trusted" in error(project, f"{url}?ssl-ca=server.pem".replace("127.0.0.1", "localhost"))
        assert "Access denied" in error(project, source.used_by("signed:s3cret"))
        (project / ".my.cnf").write_text("[client]\nssl_cert=client.pem\nssl_key=client.key\nssl-ca=server.pem\n")
        project.run("check", source.used_by("signed:s3cret"))

"""`serve --url` behind nginx with TLS."""

import contextlib
import http.client
import ssl

import pytest
import tls_proxy
from browser import driven
from operators import GOOD, serving
from page_user import drop, opened, state

pytestmark = pytest.mark.slow


def test_the_page_works_through_the_guide_s_proxy_and_outlasts_its_limits(staffed):
    port, folder = tls_proxy.free_port(), staffed.shop.project / "nginx"
    origin, limits = f"https://localhost:{port}", {"client_max_body_size": "10k", "proxy_read_timeout": "5s"}
    with (
        serving(staffed, "--url", origin) as client,
        tls_proxy.running(folder, port, client.address, **limits),
        driven() as browser,
        opened(browser, origin, "en-GB", "kei", ignore_https_errors=True) as page,
    ):
        (cookie,) = page.context.cookies()
        assert (cookie["secure"], cookie["httpOnly"], cookie["sameSite"]) == (True, True, "Strict")
        trust = ssl.create_default_context(cafile=folder / "cert.pem")
        for headers, status in [({}, 200), ({"Host": "other.example"}, 403)]:
            with contextlib.closing(http.client.HTTPSConnection("localhost", port, context=trust)) as connection:
                connection.request("GET", "/", headers=headers)
                assert connection.getresponse().status == status

        assert drop(page, "large.csv", "mail\n" + "a\n" * 6000) == "refused"
        assert "larger than your network lets through" in page.inner_text("#problems")

        # The proxy stops waiting, and the page finds the end of the load by itself.
        assert drop(page, "a.csv", GOOD) == "ready"
        with staffed.shop.admin.connect() as holder:
            holder.execute("begin; lock table raw.customers in share mode")
            with page.expect_response(lambda it: it.status == 504):
                page.click("#commit")
            assert page.inner_text("#verdict") == "Loading…"
        assert state(page) == "loaded"
    assert len(staffed.rows()) == 3

"""`access`: the matrix, and its page in a browser."""

import re

from browser import in_browser


def test_who_sees_a_column_and_through_which_roles(shop):
    (table,) = shop.json("access", "shop", "--column", "raw.customers.mail")["tables"]
    assert table["columns"] == [
        {
            "column": "mail",
            "tag": "mail",
            "sees": {"guest": "NULL", "bi": "hash", "dev": "email", "pii_dev": "raw", "app": "raw"},
        }
    ]
    text = shop.run("access", "shop", "--column", "mail", "--role", "alice").stdout
    assert re.search(r"pii_dev +raw +pii_dev -> dev -> bi -> guest +raw \(from pii\) +alice", text)
    assert "The database differs" in text
    assert "did you mean `mail`" in shop.run("access", "shop", "--column", "mial", status=2).stderr


def test_without_a_place_the_policy_alone_is_shown(shop):
    assert re.search(r"raw.customers.mail +mail +NULL +hash +email +- +raw +raw", shop.run("access").stdout)


def test_without_a_place_every_rule_that_may_cover_a_column_answers_for_it(shop):
    shop.columns["hr.*"] = {"*mail": "mail"}
    shop.roles["hr"] = {"tier": "raw", "read": ["hr.*"]}

    def rules(asked):
        tables = shop.json("access", "--column", asked)["tables"]
        return {
            f"{it['table']}.{column['column']}": column["sees"].get("hr") for it in tables for column in it["columns"]
        }

    assert rules("mail") == {"raw.customers.mail": None, "hr.*.*mail": "raw"}
    assert rules("hr.`a.b`.work_email") == {"hr.*.*mail": "raw"}
    assert "matches no governed column" in shop.run("access", "--column", "hr.staff.phone", status=2).stderr
    shop.policy["unclassified"] = "keep"
    assert rules("hr.staff.phone") == {"hr.*.(any other)": "unknown"}


def test_the_page_draws_the_roles_filters_its_matrix_and_keeps_names_as_text(shop):
    markup = "<img src=x></script>"
    shop.owner.rows(f'alter table raw.orders add "{markup}" text')
    shop.clear["raw.orders"].append("*img*")
    shop.apply()
    shop.owner.rows("grant select on raw.customers to public")
    shop.run("access", "shop", "--html", "access.html")
    seen = in_browser(
        shop.project / "access.html",
        """const texts = (selector) => [...document.querySelectorAll(selector)].filter((it) => it.checkVisibility()).map((it) => it.textContent);
        const after = (id, property, value) => {
            document.getElementById(id)[property] = value;
            document.getElementById(id).dispatchEvent(new Event("input", { bubbles: true }));
            return texts("#matrix tbody tr:not(.table) th");
        };
        return {
            nodes: texts("svg .name"), edges: document.querySelectorAll("svg .edge").length, findings: texts(".findings li"),
            loaded: document.querySelectorAll("[src], [href]").length, img: after("search", "value", "img"),
            search: after("search", "value", "ＣＵＳＴＯＭＥＲＳ a"), personal: after("personal", "checked", true),
            cells: after("role", "value", "1") && texts("#matrix td[class]"), raw: after("raw", "checked", true),
        };""",
    )
    assert "PUBLIC" in seen.pop("findings")[0]
    assert seen == {
        "nodes": [*shop.roles, "alice"],
        "edges": 5,
        "loaded": 0,
        "img": [markup],
        "search": ["id", "name", "mail", "birthday", "rank"],
        "personal": ["name", "mail", "birthday"],
        "cells": ["redact", "hash", "NULL"],
        "raw": [],
    }


def cells(shop, *arguments):
    """By column and then by role or login, as the page has them."""
    shop.run("access", *arguments, "--html", "access.html")
    page = (shop.project / "access.html").read_text()
    text = [
        re.sub("<.*?>", "", it) for it in re.findall("<th[ >].*?</th>", re.search('id="matrix".*?</thead>', page)[0])
    ]
    found = {}
    for table, body in re.findall('<tbody data-table="(.*?)">.*?</tr>(.*?)</tbody>', page):
        for column, row in re.findall("<th>(.*?)</th>(.*?)</tr>", body):
            found[f"{table}.{column}"] = dict(zip(text[1:], re.findall("<td.*?>(.*?)</td>", row), strict=True))
    return page, found


def test_the_page_answers_for_each_login(shop):
    shop.roles["pii_dev"]["members"], shop.roles["bi"]["members"], shop.roles["pii"]["members"] = (
        [],
        ["alice"],
        ["alice"],
    )
    shop.apply()
    page, found = cells(shop, "shop")
    assert (found["raw.customers.mail"]["bi"], found["raw.customers.mail"]["login alice"]) == ("hash", "raw")
    assert "via guest; tier raw (from pii)" in page and "Roles, grants and masks match the policy" in page


def test_without_a_place_what_is_unknown_reads_so(shop):
    shop.policy["targets"] |= {"other": "postgres:///other", "dev": {"url": "postgres:///dev", "holds": "weak"}}
    shop.policy["dbt"] = {"project": "transform"}
    shop.columns["*.*"] = {"*email": "mail"}
    shop.roles["desk"] = {"tier": "raw", "read": ["mart.customers"], "targets": ["shop"]}
    shop.roles["trainee"] = {"read": ["raw.*"], "targets": ["dev"]}
    shop.roles["bi"]["members"], shop.roles["pii"] = ["bob"], {"tier": "raw", "targets": ["shop"], "members": ["bob"]}
    page, found = cells(shop)
    (wildcard,) = [row for name, row in found.items() if name.endswith("*email")]
    assert (wildcard["desk"], wildcard["bi"]) == ("up to raw", "up to hash")
    mail = found["raw.customers.mail"]
    assert (mail["desk"], mail["trainee"], mail["bi"], mail["login bob"]) == ("-", "copy", "hash", "unknown")
    assert found["mart.customers.(any other)"]["desk"] == "unknown"
    assert "dbt project" in page and "at least" in page


def test_columns_without_a_rule_and_an_unproved_copy_read_as_unknown(shop):
    shop.owner.rows("alter table raw.orders add note text")
    shop.policy["unclassified"] = "keep"
    page, found = cells(shop, "shop")
    assert (found["raw.orders.note"]["bi"], found["raw.orders.yen"]["bi"]) == ("unknown", "clear")
    assert 'class="fine"' not in page
    shop.policy["targets"]["shop"] = {"url": str(shop.owner), "holds": "strong"}
    page, found = cells(shop, "shop")
    assert set(found["raw.customers.mail"].values()) == {"unknown", "-"}
    assert "No copy wrote" in page and 'class="fine"' not in page

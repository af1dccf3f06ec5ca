"""`access`: the matrix, as text and as JSON."""

import re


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
    assert re.search(
        r"raw.customers.mail +mail +NULL +masked: hash +masked: email +- +raw +raw", shop.run("access").stdout
    )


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

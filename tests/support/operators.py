"""The people who use the operators' page, and their files."""

from governed import MAIL
from inbox import HEADER
from page_client import served

PEOPLE = ["kei", "alice", "bob", "olive"]
HBA = f"local all all trust\nhost all {','.join(PEOPLE)} 127.0.0.1/32 scram-sha-256\nhost all all 127.0.0.1/32 trust\n"
GOOD = f"{HEADER}{MAIL},見本 花子,1988/4/12,platinum\nnew@example.jp,新,,\n"


def staffed(inbox):
    """kei loads people and may ask for `urgent`, alice also loads orders and approves, and olive owns the database."""
    shop = inbox.shop
    passwords = "".join(f"alter role {it} password '{it}-pass';" for it in PEOPLE)
    shop.server.rows(f"create role bob login; create role olive login in role keeper; {passwords}")
    inbox.rules["operators"].append("pii_dev")
    shop.policy["loads"]["orders"] = {"table": "raw.orders", "key": "id", "operators": "pii_dev"}
    shop.roles["ops"] |= {"tier": "strong", "read": ["raw.customers"]}
    shop.roles["urgent"] = {"tier": "raw", "on_request": {"from": ["ops"], "max": "2h", "approvers": ["pii_dev"]}}
    shop.apply()
    return inbox


def serving(inbox, *options, place="shop", **env):
    inbox.shop.project.policy(**inbox.shop.policy)
    return served(inbox.shop.project, place, *options, **env)

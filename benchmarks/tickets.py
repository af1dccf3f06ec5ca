"""Tickets about a made-up database's own people. A model wrote the sentences, so they are model-labelled."""

import random
import re
from pathlib import Path

import yaml
from faker import Faker
from labelled import Corpus, Example

GIMEI = Path(__file__).parents[2] / "shared/data/ja-gimei"
COLUMNS = ["name", "kana", "email", "phone", "address"]
# The even lines are for tuning, and the odd ones for the report.
SENTENCES = {
    "en": """{name} called about the invoice for March, which was paid twice.
Spoke with {name} this morning. The parcel never arrived.
Customer {name} ({email}) wants to change the delivery date.
From: {name} <{email}> Subject: refund for order 48213
Mr {family} says the app crashes when he opens the billing page.
Ms. {family} would like a call back on {phone} after 5pm.
Hi {given}, we have sent a replacement and it should arrive on Friday.
Thanks {given}! I will mark this one as solved.
Please ship the new unit to {address} and bill the card on file.
The courier could not find {address}, so it went back to the depot.
Left a voicemail at {phone}. Will try again tomorrow.
tried {phone} twice, no answer, sent a mail to {email} instead
Account holder: {reversed}. Plan: Gold. Renewal is due in May.
Duplicate of the account under {reversed}; merge them before the next run.
I checked with {given} and the replacement works.
According to {family}, the discount code SPRING25 was refused at checkout.
{given} asked whether the price includes tax.
{name}'s husband will collect it from the store.
The error came back after version 4.2.1, and clearing the cache did not help.
We may need a long cable and a new white cover. The rest looks good.
Refund of $129.00 approved on 2024-03-18, reference 7731902.
Escalated to the Payments team, since the bank shows a hold of 2 days.
It was a brown box with a green label, left by the wall near the park.
Best to wait until the summer sale, when the price of the case will drop.""",
    "ja": """{name}様より入電。先月分の請求が二重になっているとのこと。
本日{name}さんから、商品がまだ届かないと連絡がありました。
{family}様に折り返し済み。不在のため留守電を残しました。
{family}さんの件は、経理部で返金処理を進めています。
お客様（{name}、{email}）が配送日の変更を希望。
差出人：{name} <{email}> 件名：注文48213の返金について
連絡先は{phone}です。平日の午後が都合よいそうです。
{phone}へ二度かけましたが、つながりませんでした。
交換品は{address}へ発送してください。
配達員が{address}を見つけられず、持ち戻りになりました。
振込名義は{kana}となっています。
口座名義「{kana}」で入金を確認しました。
担当{family}が引き継ぎます。
この件は{family}から説明済みです。
{given}ちゃんの分も追加でお願いしたいとのこと。
ご家族の{given}さんが店頭で受け取ります。
バージョン4.2.1に更新後、同様のエラーが再発している様子です。
仕様上の制限のため、大変申し訳ございませんが対応できかねます。
2024年3月18日に12,900円の返金を承認しました。
在庫が不足しており、来週中には入荷する見込みです。
原因を調査中です。結果が分かり次第、改めてご案内いたします。
今後の改善に向けて、開発部門へ要望として共有しました。""",
}
WIDE = {code: code + 0xFEE0 for code in range(0x21, 0x7F)}


def people(language: str, count: int, dice: random.Random) -> list[dict[str, str]]:
    fake = Faker("ja_JP" if language == "ja" else "en_US", use_weighting=False)
    fake.seed_instance(dice.random())
    names = yaml.load((GIMEI / "names.yml").read_text(), yaml.CSafeLoader) if language == "ja" else {}
    givens = [it for sex in names.get("first_name", {}).values() for it in sex]

    def person() -> dict[str, str]:
        if language == "ja":
            (given, _, given_kana, *_), (family, _, family_kana, *_) = (
                dice.choice(givens),
                dice.choice(names["last_name"]),
            )
            own = {"name": f"{family} {given}", "kana": f"{family_kana} {given_kana}"}
        else:
            given, family = fake.first_name(), fake.last_name()
            own = {"name": f"{given} {family}", "reversed": f"{family}, {given}", "kana": ""}
        contacts = {"email": fake.email(), "phone": fake.phone_number().split("x")[0]}
        return {**own, **contacts, "given": given, "family": family, "address": fake.address().replace("\n", ", ")}

    return [person() for _ in range(count)]


def respelt(field: str, value: str, language: str, dice: random.Random) -> str:
    """Half of the mentions are written as the database has them."""
    if field == "phone":
        others = [re.sub(r"[ ().-]", "", value), re.sub(r"[.-]", " ", value)]
        others += [value.translate(WIDE)] if language == "ja" else []
    elif language == "ja":
        others = [value.replace(" ", ""), value.replace(" ", "\u3000"), value.translate(WIDE)]
    else:
        others = [value.lower(), value.upper()]
    return dice.choice([value, dice.choice(others)])


def tickets(language: str, is_tuning: bool, count: int, customers: int) -> Corpus:
    dice = random.Random(f"{language} {is_tuning}")
    sentences, everyone = SENTENCES[language].splitlines()[1 - is_tuning :: 2], people(language, customers, dice)
    examples = []
    for _ in range(count):
        person, example = dice.choice(everyone), Example("", [])
        for at, piece in enumerate(
            re.split(r"[{}]", ("" if language == "ja" else " ").join(dice.sample(sentences, 3)))
        ):
            start = len(example.text)
            example.text += respelt(piece, person[piece], language, dice) if at % 2 else piece
            example.personal += [(start, len(example.text))] * (at % 2)
        examples.append(example)
    rows = [COLUMNS, *([it[column] for column in COLUMNS] for it in everyone)]
    return Corpus(f"Tickets in {'Japanese' if language == 'ja' else 'English'}", language, examples, people=rows)

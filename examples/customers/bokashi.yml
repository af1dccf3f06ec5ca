# yaml-language-server: $schema=../../schema/bokashi.schema.json
# The rows in data/ are made up.
version: 1

tiers: [weak, strong]

tags:
  customer: { default: permute } # still joins customers to orders
  name: { default: redact }
  mail: { weak: email, strong: { hash: { fold: true } } }
  phone: { weak: { partial: { last: 4, with: "***-****-" } } } # NULL at strong
  postal: { weak: { partial: { first: 3, with: "-****" } } }
  address: { weak: { partial: { first: 3, with: "-***" } }, strong: redact }
  birthday: { weak: { truncate: month }, strong: { truncate: year } }
  order_date: { weak: keep, strong: { shift: { days: 30, by: customer_id } } }

columns:
  customers:
    "name*": name
    mail: mail
    phone: phone
    postal_code: postal
    address: address
    birthday: birthday
  orders: { ordered_on: order_date, 届け先: address }
  "*": { customer_id: customer }

clear:
  customers: [rank]
  orders: [order_id, 商品, 金額]

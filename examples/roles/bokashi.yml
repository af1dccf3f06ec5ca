# yaml-language-server: $schema=../../schema/bokashi.schema.json
# For the database of shop.sql.
version: 1

targets:
  shop: ${SHOP_URL}

tiers: [weak, strong]

tags:
  name: { weak: { partial: { first: 1 } }, strong: redact }
  mail: { weak: email, strong: hash }
  birthday: { weak: { truncate: year } }

columns:
  raw.customers: { name: name, mail: mail, birthday: birthday }

clear:
  raw.customers: [id, rank]
  raw.orders: [id, customer_id, yen]

roles:
  guest: { read: [raw.*] }
  bi: { tier: strong, inherits: [guest] }
  dev: { tier: weak, inherits: [bi] }
  pii: { tier: raw }
  pii_dev: { inherits: [dev, pii], members: [alice] }
  app: { tier: raw, write: [raw.*] }

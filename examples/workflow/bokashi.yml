# yaml-language-server: $schema=../../schema/bokashi.schema.json
version: 1

targets: # the server comes from PGHOST and PGPORT, and passwords from ~/.pgpass
  prd: postgres://keeper@/prd_app
  dev: { url: "postgres://keeper@/dev_app", holds: strong, role_prefix: sandbox_ }

dbt: { project: transform }

tiers: [weak, strong]

tags: # transform/models/sources.yml gives them to the lake's columns
  name: { default: redact }
  mail: { weak: email, strong: hash }
  birthday: { default: { truncate: year } }
  phone: { weak: { partial: { first: 3, with: "********" } } }
  postal: { default: { partial: { first: 3, with: "-****" } } }
  address: { default: { partial: { first: 3, with: "-***" } } }
  secret: { default: nullify }

clear:
  lake.user_info: [age, gender, blood_type]

roles:
  dev: { tier: weak, read: [mart.*], members: [bob] }
  pii: { tier: raw }
  pii_dev: { inherits: [dev, pii], members: [alice] }
  dbt: { targets: [prd], external: true, tier: raw, read: [lake.*], create: [mart] }
  builder: { targets: [dev], read: [lake.*], create: [mart], members: [bob, keeper] } # keeper hands it the copied models

loads:
  people: { table: lake.user_info, files: "inbox/people_*.csv", key: [mail], create: true, purge: true }

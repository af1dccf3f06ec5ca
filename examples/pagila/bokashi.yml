# yaml-language-server: $schema=../../schema/bokashi.schema.json
# For the Pagila sample database: https://github.com/devrimgunduz/pagila
version: 1

tiers: [weak, strong]

tags:
  name: redact
  mail: { weak: email, strong: hash }
  address: redact
  postal: { weak: { partial: { first: 2, with: "***" } } }
  phone: { weak: { partial: { last: 4 } }, strong: redact }
  login: hash
  secret: nullify

columns:
  "*": { first_name: name, last_name: name, email: mail, "*_id": clear, last_update: clear }
  address: { address: address, address2: address, postal_code: postal, phone: phone }
  staff: { username: login, password: secret, picture: secret }

clear:
  address: [district]
  category: [name]
  city: [city]
  country: [country]
  customer: [activebool, create_date, active]
  film: [title, description, release_year, "rental_*", length, replacement_cost, rating, special_features, fulltext]
  language: [name]
  payment: [amount, payment_date]
  rental: [rental_date, return_date]
  staff: [active]

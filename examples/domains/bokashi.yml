# yaml-language-server: $schema=../../schema/bokashi.schema.json
# Seven masks that Japanese teams commonly write by hand as Snowflake masking policies, with the
# SQL that each replaces. Snowflake reads substr(val,0,n) as the first n characters. Unlike that
# SQL, these never show a short value whole, nor an address that lacks its "@".
# The rows in user_info.csv are made up.
version: 1

tiers: [weak, strong]

tags:
  name: { default: redact } # '***MASKED***'
  date_ja_text: # substr(val,0,8), for text such as 1980年04月12日; without the zeros it shows the day
    weak: { partial: { first: 8, with: "" } }
  mail: { weak: email } # regexp_replace(val,'.+@','*****@')
  number: # substr(val,0,3) || '********'
    weak: { partial: { first: 3, with: "********" } }
  postal: # substr(val,0,3) || '-****'
    weak: { partial: { first: 3, with: "-****" } }
  address: # substr(val,0,3) || '-***'
    weak: { partial: { first: 3, with: "-***" } }
  high_personal: { default: redact } # '***MASKED***'

columns:
  user_info:
    "name*": name
    company_name: name
    birth_day: date_ja_text
    mail: mail
    "*_number": number
    postal_code: postal
    address: address
    my_number: high_personal
    expire_date: high_personal

clear:
  user_info: [age, gender, blood_type]

# What is personal, and what each role may see of it. `bokashi schema` prints a schema for your editor.
version: 1

# Names for places, to use in place of their URLs.
# targets:
#   prod: ${PROD_URL}
#   dev: { url: "postgres://localhost/dev", holds: strong } # a masked copy

# On Snowflake: an empty schema for the key and the masks.
# snowflake: { home: GOVERNANCE.BOKASHI }

# How much a reader sees, most revealing first. `raw` is built in above them. A copy gets the last.
tiers: [weak, strong]

# Each kind of personal data, and its mask at each tier. `scramble` and `json` work in copies, and not as live masks.
# So does `scrub`, which replaces only the personal data in free text. It can miss some, so it is never proposed.
tags:

# Tables, and their personal columns' tags. One that is marked `review` may be harmless: if so, move it to `clear`.
columns:

# These are copied and shown as they are, so read each list. A column that is in neither place stops every job.
clear:

# Foreign keys that the database does not declare. Tags and subsets follow them.
references:

# What `bokashi apply` sets up in a database.
# roles:
#   analyst: { tier: strong, read: [public.*], members: [LOGIN] }

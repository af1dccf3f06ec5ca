name: app
profile: app

models:
  +materialized: table
  +pre-hook: "{{ bokashi.before_build() }}"
  +post-hook: "{{ bokashi.after_build() }}"
seeds:
  +pre-hook: "{{ bokashi.before_build() }}"
  +post-hook: "{{ bokashi.after_build() }}"
snapshots:
  +pre-hook: "{{ bokashi.before_build() }}"
  +post-hook: "{{ bokashi.after_build() }}"
dispatch:
  - macro_namespace: dbt
    search_order: [app, bokashi, dbt]

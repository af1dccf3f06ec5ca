# The steps of run.sh, for a repository whose root is this folder. Its queries are left out: they would log raw values.
name: bokashi

on:
  schedule:
    - cron: "0 18 * * *" # 03:00 in Japan
  workflow_dispatch:
  pull_request:

permissions:
  contents: read
  pull-requests: write # for the plan's comment

# A check waits for nothing, and two nightly runs take turns.
concurrency: ${{ github.event.pull_request.number || 'nightly' }}

env:
  PGHOST: ${{ vars.PGHOST }}
  PGSSLMODE: verify-full
  PGSSLROOTCERT: system
  DBT_PROJECT_DIR: transform
  DBT_PROFILES_DIR: transform

jobs:
  bokashi:
    runs-on: ubuntu-latest
    # A pull request's code runs with these logins, so give the environment `review` required reviewers.
    environment: ${{ github.event_name == 'pull_request' && 'review' || 'production' }}
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - name: Install
        env:
          PGPASS: ${{ secrets.PGPASS }} # the lines of ~/.pgpass
          WHEEL: ${{ vars.BOKASHI_WHEEL }} # the address of a release's wheel
        run: |
          pip install dbt-postgres "$WHEEL"
          umask 077
          printf '%s\n' "$PGPASS" > ~/.pgpass
      - name: Compile
        run: |
          bokashi dbt package transform/bokashi --macros-only
          dbt deps --quiet
          dbt compile --quiet

      - name: Is every column classified, and does production match the policy?
        if: github.event_name == 'pull_request'
        run: |
          bokashi dbt package transform/bokashi --place prd
          bokashi check prd
          bokashi plan prd --markdown > plan.md
          bokashi plan prd --check
      - name: Say who gains and loses what
        if: ${{ !cancelled() && github.event.pull_request && hashFiles('plan.md') != '' }}
        env:
          GH_TOKEN: ${{ github.token }}
          NUMBER: ${{ github.event.pull_request.number }}
        run: |
          if [ -s plan.md ]; then gh pr comment "$NUMBER" --body-file plan.md --edit-last --create-if-none; fi

      - name: Load, build and verify production
        if: github.event_name != 'pull_request'
        run: |
          bokashi key init prd
          mkdir -p inbox
          bokashi fake --rows 1000 --seed 1 --as-of 2026-04-01 --out inbox/people_1.csv --replace
          bokashi load people prd
          bokashi dbt package transform/bokashi --place prd
          bokashi check prd
          bokashi apply prd --yes
          dbt build --quiet
          bokashi verify prd
      - name: Refresh the masked copy
        if: github.event_name != 'pull_request'
        run: |
          bokashi copy prd dev --replace
          bokashi apply dev --yes
          dbt build --quiet --target dev --target-path target/dev
          bokashi verify dev

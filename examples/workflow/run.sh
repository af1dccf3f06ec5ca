#!/usr/bin/env bash
# `run.sh prd` fills and governs production. `run.sh dev` makes a masked copy of it, in which a developer runs dbt.
set -euo pipefail
cd "$(dirname "$0")"
export DBT_PROJECT_DIR=transform DBT_PROFILES_DIR=transform

# ask LOGIN DATABASE SQL
ask() {
    echo "$1@$2> $3"
    psql --no-psqlrc --username "$1" --dbname "$2" --pset footer=off --command "$3" 2>&1
}

refused() {
    if ask "$@"; then
        echo "That should have been refused." >&2
        exit 1
    fi
}

prd() {
    bokashi dbt package transform/bokashi --macros-only >/dev/null
    dbt deps --quiet
    dbt compile --quiet

    bokashi key init prd
    mkdir -p inbox
    bokashi fake --rows 1000 --seed 1 --as-of 2026-04-01 --out inbox/people_1.csv --replace
    bokashi load people prd

    bokashi dbt package transform/bokashi --place prd >/dev/null
    bokashi check prd
    bokashi apply prd --yes
    dbt build --quiet
    bokashi verify prd

    local oldest="select name, mail, birth_day, domain from mart_masked.customers order by age desc, gender, blood_type limit 1"
    ask bob prd_app "$oldest"
    ask alice prd_app "$oldest"
}

dev() {
    bokashi copy prd dev --replace
    bokashi apply dev --yes
    dbt build --quiet --target dev --target-path target/dev
    bokashi verify dev

    ask bob dev_app "select name, mail, birth_day from mart.customers order by age desc, gender, blood_type limit 1"
    refused bob prd_app "select mail from lake.user_info"
    refused bob prd_app "select mail from mart.customers"
    refused bob prd_app "create table mart.mine ()"
    bokashi plan prd --check
}

case "${1-}" in
prd | dev) "$1" ;;
*)
    echo "usage: $0 prd|dev" >&2
    exit 2
    ;;
esac

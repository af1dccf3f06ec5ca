app:
  target: prd
  outputs:
    prd: &postgres
      type: postgres
      host: "{{ env_var('PGHOST', 'localhost') }}"
      port: "{{ env_var('PGPORT', 5432) | int }}"
      dbname: prd_app
      user: dbt
      password: "" # from ~/.pgpass
      schema: mart
    dev: { <<: *postgres, dbname: dev_app, user: bob, role: sandbox_builder }

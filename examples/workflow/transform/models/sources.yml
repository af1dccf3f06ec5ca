sources:
  - name: lake
    tables:
      - name: user_info
        columns:
          - { name: name, config: { meta: { masking_policy: name } } }
          - { name: name_hira, config: { meta: { masking_policy: name } } }
          - { name: name_kana, config: { meta: { masking_policy: name } } }
          - { name: company_name, config: { meta: { masking_policy: name } } }
          - { name: mail, config: { meta: { masking_policy: mail } } }
          - { name: birth_day, config: { meta: { masking_policy: birthday } } }
          - { name: tel_number, config: { meta: { masking_policy: phone } } }
          - { name: cell_phone_number, config: { meta: { masking_policy: phone } } }
          - { name: postal_code, config: { meta: { masking_policy: postal } } }
          - { name: address, config: { meta: { masking_policy: address } } }
          - { name: expire_date, config: { meta: { masking_policy: secret } } }
          - { name: my_number, config: { meta: { masking_policy: secret } } }

# bokashi's drop-in replacement for the dbt-privacy package.
name: dbt_privacy
version: "1.0.0"
config-version: 2
require-dbt-version: [">=1.2.0", "<2.0.0"]
macro-paths: [macros]

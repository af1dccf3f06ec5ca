# Written by `bokashi dbt package`. To change a macro, override it in your own project.
name: bokashi
version: "1.0.0"
config-version: 2
require-dbt-version: [">=1.5.0", "<2.0.0"]
macro-paths: [macros]
on-run-start: ["{{ bokashi.before_run() }}"]
on-run-end: ["{{ bokashi.after_run(results) }}"]

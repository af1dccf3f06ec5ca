"""Runs dbt's command line again and again in one process, as dbt's own tests do. A new one takes seconds to warm up.

It runs on dbt's own Python. Each line of input is a call, and each line of output its status and text, in JSON.
"""

import contextlib
import functools
import gc
import io
import json
import os
import sys
from unittest import mock

import parsedatetime
from dbt.cli.main import cli
from dbt_common.tests import enable_test_caching


def call(arguments, folder, variables):
    sys.argv, printed = ["dbt", *arguments], io.StringIO()
    with (
        contextlib.chdir(folder),
        mock.patch.dict(os.environ, variables),
        contextlib.redirect_stdout(printed),
        contextlib.redirect_stderr(printed),
    ):
        try:
            cli()
        except SystemExit as end:
            return end.code or 0, printed.getvalue()
        finally:
            # It would keep its file locked until the process ends.
            if duckdb := sys.modules.get("dbt.adapters.duckdb.connections"):
                duckdb.DuckDBConnectionManager.close_all_connections()
                gc.collect()


enable_test_caching()
# These two give the same as before. dbt builds the first anew for each result, and streams JSON in pure Python.
parsedatetime.Constants = functools.cache(parsedatetime.Constants)
json.dump = lambda value, file, **options: file.write(json.dumps(value, **options))
gc.freeze()
gc.set_threshold(200_000)
for line in sys.stdin:
    print(json.dumps(call(**json.loads(line))), flush=True)

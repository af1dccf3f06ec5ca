"""What dbt-privacy gave on PostgreSQL, as dbt models, and where its replacement differs on purpose."""

import collections
import hashlib
import json

from support import shared_data

RECORDED = json.loads(shared_data("dbt-privacy/vectors.json").read_text())
CONTEXTS = RECORDED["contexts"]
VECTORS = [{"id": number, **vector} for number, vector in enumerate(RECORDED["vectors"])]
SEED = "DBT_PRIVACY_PEPPER_SEED"
COUNTING_MACROS = ("hash_unique", "redact_unique", "mask_email")


def inputs(vector):
    return vector.get("inputs", [vector.get("input")])


def outputs(vector):
    return vector["outputs"] if "outputs" in vector else [vector["output"]]


def call(vector):
    arguments = [f"{name}={json.dumps(value, ensure_ascii=False)}" for name, value in vector["args"].items()]
    column = [] if vector["macro"] == "generate_pepper" else ["'v'"]
    return f"dbt_privacy.{vector['macro']}({', '.join(column + arguments)})"


def literal(text):
    return "null" if text is None else "'" + text.replace("'", "''") + "'"


def select(vectors):
    """One call over the rows of vectors that share it."""
    rows = ", ".join(
        f"({vector['id']}, {place}, cast({literal(value)} as {vector.get('input_type', 'text')}), "
        f"cast({literal(vector.get('s'))} as text))"
        for vector in vectors
        for place, value in enumerate(inputs(vector))
    )
    result = "{{ " + call(vectors[0]) + " }}"
    return f"select id, place, cast({result} as text) as result from (values {rows}) t (id, place, v, s)"


def entering(context, real_seed):
    """Jinja that sets the recorded clock, and the seed where it is not this run's. A start for each would be slow."""
    clock = f"modules.datetime.datetime.strptime('{context['run_started_at']}', '%Y-%m-%d %H:%M:%S.%f %z')"
    seed = context["env"][SEED]
    variables = json.dumps({} if seed is None else {SEED: seed}, ensure_ascii=False)
    env_var = "real_env_var" if seed == real_seed else f"{variables}.get"
    return f"{{% do context.update({{'run_started_at': {clock}, 'env_var': {env_var}}}) %}}"


def model(vectors, real_seed):
    """Rows of (id, place, result)."""
    groups = collections.defaultdict(list)
    for vector in vectors:
        own_table = vector["id"] if vector["macro"] in COUNTING_MACROS else None
        groups[vector["context"], call(vector), vector.get("input_type"), own_table].append(vector)
    selects = [entering(CONTEXTS[group[0]["context"]], real_seed) + select(group) for group in groups.values()]
    return "{% set real_env_var = env_var %}" + "\nunion all\n".join(selects)


def is_refused(vector):
    return vector.get("error", {}).get("stage") == "compile"


def difference(vector, engine):
    """The class of deliberate differences that a vector is in, if any."""
    arguments, value = vector["args"], vector.get("input") or ""
    if is_refused(vector):
        return None
    if engine == "duckdb" and arguments.get("digest_size", 256) != 256:
        return "digest size that the engine lacks"
    if "error" in vector:
        if vector.get("input_type", "text") != "text":
            return "crashed on a value that is not text"
        return "crashed on a quote" if vector["error"]["sqlstate"] == "42601" else "crashed on a backslash"
    if 0 < len(value) <= arguments.get("keep_n", 0):
        return "showed a whole value"
    if vector["macro"] == "mask_email" and vector.get("output") == '********@b"':
        return "showed what is no domain"
    if arguments.get("mask_char") == "'":
        return "halved a mask of quotes"
    if engine == "duckdb" and vector["macro"] in ("hash", "simple_hash") and "\\" in value:
        return "bytea escape, read only on PostgreSQL"
    return None


def sha256(text):
    return hashlib.sha256(text.encode()).hexdigest()


def corrected(vector):
    """The right results for a vector that differs, worked out without SQL."""
    macro, arguments, context = vector["macro"], vector["args"], CONTEXTS[vector["context"]]
    scope = {"model": context["this"], "project": ""}[arguments.get("pepper_scope", "model")]
    pepper = sha256((context["env"][SEED] or "") + context["project_name"] + scope)
    if macro == "generate_pepper":
        return [pepper]

    def masked(text):
        keep = arguments.get("keep_n", 0) if len(text) > arguments.get("keep_n", 0) else 0
        cover = arguments.get("mask_char", "*") * (len(text) - keep if macro == "mask" else arguments.get("n", 8))
        return text[:keep] + cover if arguments.get("keep_dir") == "left" else cover + text[len(text) - keep :]

    def hashed(text):
        return sha256((text.lower() if arguments.get("lowercase", True) else text) + pepper)

    result = {
        "mask": masked,
        "safe_mask": masked,
        "mask_email": lambda text: f"{masked(text)}@{masked(text)}",
        "simple_hash": sha256,
        "hash": hashed,
        "hash_unique": lambda text: text if inputs(vector).count(text) > 1 else hashed(text),
        "redact_unique": lambda text: text if inputs(vector).count(text) > 1 else "**REDACTED**",
    }[macro]
    return [None if text is None else result(text) for text in inputs(vector)]

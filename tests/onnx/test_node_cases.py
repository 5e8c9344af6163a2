"""The onnx package's node cases, and the table in the docs that a full run of them makes.

pytest tests/onnx/test_node_cases.py --full     # rewrites docs/onnx-operators.md
"""

import random
from collections import Counter
from functools import cache
from importlib import import_module
from pathlib import Path

import onnx
import pytest

from tensorweb.onnx.operators import registry
from tests.onnx.helpers import with_every_node_compiled
from tests.onnx.node_cases import NOISY, all_cases, cases_file, judge_all

TABLE = Path(__file__).parents[2] / "docs" / "onnx-operators.md"
LEAST_SHARE = {"cpu": 0.95, "wasm": 0.95, "webgl": 0.90}
SAMPLED_ON_WEBGL = 100
# What may be refused, besides float64 on webgl.
MISSING = {"DequantizePacked", "ImageDecoder", "TfIdfVectorizer"}


@cache
def verdicts(page, device, full):
    names = [case["name"] for case in all_cases()]
    if device == "webgl" and not full:
        names = random.Random(0).sample(names, SAMPLED_ON_WEBGL)
    runs = 2 if full or page is None else 1
    call = (*[with_every_node_compiled] * full, judge_all, cases_file(), names, device, runs)
    if page is None:
        return call[0](*call[1:])
    page.mount(cases_file().parent)
    return page(*call)


def has_passed(case, results):
    """A case whose own values cannot be reproduced never counts."""
    return results[case["name"]][0] == "passed" and not case["random"] and case["name"] not in NOISY


def share_passed(results):
    cases = [case for case in all_cases() if case["plain"] and case["name"] in results]
    return sum(has_passed(case, results) for case in cases), len(cases)


def test_cases_pass_or_are_refused(target, full):
    results = verdicts(target.page, target.device, full)
    faults = []
    for case in all_cases():
        verdict, detail = results.get(case["name"], ("passed", ""))
        refused = "UnsupportedModelError" in detail and case["operators"] & MISSING
        too_wide = target.device == "webgl" and verdict == "raised" and "float64" in detail
        if verdict != "passed" and not refused and not too_wide:
            faults.append(f"{case['name']} {verdict}: {detail}")
    assert not faults, f"{len(faults)} cases:\n" + "\n".join(faults[:40])
    passed, count = share_passed(results)
    assert passed >= LEAST_SHARE[target.device] * count


def standard_operators():
    return sorted({schema.name for schema in onnx.defs.get_all_schemas() if not schema.domain})


def is_supported(name):
    return name == "Constant" or registry.find(name) is not None


@pytest.mark.full
def test_the_table_is_written(in_browser):
    results = {device: verdicts(in_browser, device, True) for device in LEAST_SHARE}
    cases = all_cases()
    counts = Counter(name for case in cases for name in case["operators"])
    passes = [
        Counter(n for c in cases for n in c["operators"] if has_passed(c, result))
        for result in results.values()
    ]
    shares = [share_passed(result) for result in results.values()]
    rows = [["all on plain tensors", shares[0][1], *(f"{a} ({a / b:.1%})" for a, b in shares)]]
    for name in filter(is_supported, standard_operators()):
        rows.append([name, counts[name], *(each[name] for each in passes)])
    missing = [name for name in standard_operators() if not is_supported(name)]
    TABLE.write_text(
        f"""# ONNX operators

`pytest tests/onnx/test_node_cases.py --full` writes this page. It runs the node cases of onnx
{onnx.__version__} in Chromium, eagerly and then compiled, at the cases' own tolerances. A case
counts for each operator in it. One that does not pass raises an error, which on `webgl` is mostly
the refusal of float64. Two kinds run and are not counted as passed: cases with random results, of
which the type and shape are checked, and two of DFT that expect a rounding error of 2e-7 where the
answer is 0. [ONNX models](onnx.md) describes the interface.

Not supported: {", ".join(missing)}.

| Operator | Cases | Passed on `cpu` | on `wasm` | on `webgl` |
|---|---|---|---|---|
"""
        + "".join(f"| {' | '.join(map(str, row))} |\n" for row in rows)
    )
    assert all(verdict != "wrong" for each in results.values() for verdict, _ in each.values())


def test_the_table_lists_the_operators_that_there_are():
    listed = {line.split()[1] for line in TABLE.read_text().splitlines() if line.startswith("| ")}
    assert listed - {"Operator", "all"} == set(filter(is_supported, standard_operators()))


def test_operators_take_every_attribute_of_every_opset():
    for family in registry.FAMILIES:
        import_module(f"tensorweb.onnx.operators.{family}")
    schemas = [schema for schema in onnx.defs.get_all_schemas_with_history() if not schema.domain]
    assert max(schema.since_version for schema in schemas) == registry.NEWEST_OPSET
    for schema in schemas:
        operator = registry.find(schema.name)
        current = onnx.defs.get_schema(schema.name, max(schema.since_version, 7))
        if operator and current.since_version == schema.since_version:
            own = {*operator.inputs, *operator.keywords}
            assert set(schema.attributes) <= own, (schema.name, schema.since_version)

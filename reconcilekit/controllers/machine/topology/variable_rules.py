"""The CEL rules (`x-kubernetes-validations`) in a variable's schema. No message shows a value, which may be secret."""

import re
from collections.abc import Iterator
from typing import Any

from reconcilekit.cel import expression as cel
from reconcilekit.cel.values import typed
from reconcilekit.controllers.machine.topology.json_values import values_in
from reconcilekit.controllers.machine.topology.state import TopologyError
from reconcilekit.model import Json

RULES = "x-kubernetes-validations"
_MOST_STEPS = 250_000
_STEPS_FOR_A_START = 25
_TEXTS = re.compile(r"""\"(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+'""")
_BRACKETS = re.compile(r"\.\s*(?:all|exists|exists_one|existsOne|filter|map|transform\w+)\s*\(|[()]")


def compiled(rule: Json) -> cel.Expression:
    try:
        return cel.compiled(rule["rule"])
    except cel.UnsupportedError as error:
        raise TopologyError(f"the rule {rule['rule']!r} cannot be used: {error}") from None


def check_rules(name: str, value: Any, schema: Json) -> None:
    """For a value that fits its schema otherwise. Raises `TopologyError`."""
    steps = 0
    for path, part, part_schema in _parts_with_rules(name, value, schema):
        for rule in part_schema[RULES]:
            expression, wanted = compiled(rule), rule.get("message") or f"it must satisfy {rule['rule']}"
            if "oldSelf" in expression.variables:
                continue  # Only a webhook sees the former value.
            if (steps := steps + _most_steps(rule["rule"], part)) > _MOST_STEPS:
                raise TopologyError(
                    f"the rules of the variable {name} could take more than {_MOST_STEPS:,} steps"
                )
            try:
                holds = expression.evaluate({"self": typed(part, part_schema)}) is True
            except (cel.EvaluationError, ValueError):
                holds, wanted = False, f"{wanted} (the rule cannot be evaluated on it)"
            except cel.UnsupportedError:
                raise TopologyError(
                    f"the rule {rule['rule']!r} of the variable {path} needs a function that is not supported"
                ) from None
            if not holds:
                raise TopologyError(f"the variable {path}{rule.get('fieldPath', '')} is invalid: {wanted}")


def _parts_with_rules(path: str, value: Any, schema: Any) -> Iterator[tuple[str, Any, Json]]:
    if value is None or not isinstance(schema, dict):
        return
    if schema.get(RULES):
        yield path, value, schema
    if isinstance(value, dict):
        for key, item in value.items():
            below = schema.get("properties", {}).get(key, schema.get("additionalProperties"))
            yield from _parts_with_rules(f"{path}.{key}", item, below)
    for index, item in enumerate(value) if isinstance(value, list) else ():
        yield from _parts_with_rules(f"{path}[{index}]", item, schema.get("items"))
    for one in schema.get("allOf", ()):
        yield from _parts_with_rules(path, value, one)


def _most_steps(rule: str, value: Any) -> int:
    """The evaluator cannot be interrupted, so this assumes that each loop runs over the longest list in sight."""
    code, is_loop, deepest = _TEXTS.sub("", rule), list[bool](), 0
    for bracket in _BRACKETS.findall(code):
        if bracket == ")":
            del is_loop[-1:]
        else:
            is_loop.append(bracket != "(")
            deepest = max(deepest, sum(is_loop))
    parts = list(values_in(value))
    countable = (list, dict, str) if re.search(r"split|findAll", code) else (list, dict)
    literals = [text.count(",") + 1 for text in re.findall(r"[\[{][^\]}]*", code)]
    longest = max([1, *literals, *(len(one) for one in parts if isinstance(one, countable))])
    return int(_STEPS_FOR_A_START + len(parts) + longest**deepest)

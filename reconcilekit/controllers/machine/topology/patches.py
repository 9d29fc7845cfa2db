"""Fits a class's template to one use in one cluster."""

import asyncio
import copy
import re
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any, Protocol

import jsonpatch

from reconcilekit import Error, GroupVersionKind, Unstructured, public_message
from reconcilekit.controllers.gotemplate.budget import TemplateError
from reconcilekit.controllers.gotemplate.template import Template
from reconcilekit.controllers.machine.api import ClassPatch
from reconcilekit.controllers.machine.topology.sprig import FUNCTIONS
from reconcilekit.controllers.machine.topology.state import Role, Slot, TopologyError
from reconcilekit.kube_yaml import YamlError, load
from reconcilekit.model import Json

_MOST_VALUES = 100_000
_ALWAYS_THERE = [
    f"/spec/template{rest}"
    for rest in ("", "/spec", "/metadata", "/metadata/labels", "/metadata/annotations")
]


class PatchGenerator(Protocol):
    """Works out a patch that a class names under `external.generatePatchesExtension`."""

    async def generate(
        self, template: Unstructured, variables: Mapping[str, Any], settings: Mapping[str, str]
    ) -> Sequence[Mapping[str, Any]]:
        """JSON Patch operations for one use of one template, of whatever kind.

        `variables` include `builtin`, and `settings` are the patch's. The same input must give the same result, or
        Machines are replaced on every reconcile. An exception fails the reconcile, which is retried. Only a
        `reconcilekit.Error` has its message shown in the Cluster's condition.
        """
        ...


def refuse_other_extensions(patches: Sequence[ClassPatch]) -> None:
    """Raises `TopologyError`, since a check that cannot run must not pass."""
    for patch in patches:
        for field, name in (
            ("validateTopologyExtension", patch.external.validate_topology_extension),
            ("discoverVariablesExtension", patch.external.discover_variables_extension),
        ):
            if name:
                raise TopologyError(
                    f"the patch {patch.name} has the {field} {name}, which cannot be called; remove it from the class"
                )


async def patched(
    template: Unstructured,
    slot: Slot,
    *,
    worker_class: str,
    patches: Sequence[ClassPatch],
    variables: Json,
    generators: Mapping[str, PatchGenerator],
    refuses_empty: Callable[[GroupVersionKind, Sequence[str]], Awaitable[bool]],
) -> Unstructured:
    """A private copy of the template, with what the patches do to its spec, labels and annotations."""
    document = _counting_part(template, template.to_dict())
    lent = _add_missing_maps(document, _ALWAYS_THERE)
    if "spec" not in template.to_dict():
        lent.insert(0, "/spec")
    begun: list[str] = []
    for patch in patches:
        try:
            name = patch.external.generate_patches_extension
            written = [
                one
                for definition in patch.definitions
                if _selects(definition.selector, template, slot, worker_class)
                for one in definition.json_patches
            ]
            # The condition may use variables that only the selected templates have.
            if not (name or written) or (
                patch.enabled_if and await _rendered(patch.enabled_if, variables) is not True
            ):
                continue
            if name:
                if name not in generators:
                    raise TopologyError(f"the operator has no patch generator {name}")
                given = (
                    Unstructured.from_dict(document),
                    copy.deepcopy(variables),
                    dict(patch.external.settings),
                )
                operations = await generators[name].generate(*given)
            else:
                operations = [await _operation(one, variables) for one in written]
                begun += [one["path"] for one in written if one.get("value") in ([], {})]
            for operation in operations:
                document = _counting_part(template, _applied(document, operation))
        except (TopologyError, TemplateError) as error:
            raise TopologyError(f"the patch {patch.name} fails on {slot}: {error}") from None
        except Exception as error:
            # A generator's trouble may pass, so this one is retried.
            raise Error(f"the patch {patch.name} fails on {slot}: {public_message(error)}") from error
    if not isinstance(document["spec"].get("template"), dict):
        raise TopologyError(f"the patches leave {slot} without a spec.template")
    # A class begins a list or a map so that later patches can add to it, and perhaps none has.
    for path in sorted({*lent, *begun}, reverse=True):
        pointer = jsonpatch.JsonPointer(path)
        if _at(document, pointer.parts) in ([], {}) and (
            path in lent or await refuses_empty(template.gvk, pointer.parts)
        ):
            del _at(document, pointer.parts[:-1])[pointer.parts[-1]]
    return Unstructured.from_dict(document)


def _at(value: Any, keys: Sequence[str]) -> Any:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def _add_missing_maps(document: Json, paths: Sequence[str]) -> list[str]:
    """Returns the paths of those that were missing."""
    missing = []
    for path in paths:
        *parents, key = path.split("/")[1:]
        if isinstance(parent := _at(document, parents), dict) and parent.get(key) is None:
            parent[key] = {}
            missing.append(path)
    return missing


def _counting_part(template: Unstructured, document: Json) -> Json:
    metadata = document.get("metadata") or {}
    return {
        "apiVersion": template.gvk.api_version,
        "kind": template.gvk.kind,
        "metadata": {
            "name": template.metadata.name,
            **{key: metadata.get(key) or {} for key in ("labels", "annotations")},
        },
        "spec": document.get("spec") or {},
    }


def _selects(selector: Json, template: Unstructured, slot: Slot, worker_class: str) -> bool:
    if (selector.get("apiVersion"), selector.get("kind")) != (template.gvk.api_version, template.gvk.kind):
        return False
    resources = selector.get("matchResources", {})
    if not slot.entry:
        return bool(
            resources.get("infrastructureCluster" if slot.role == Role.INFRASTRUCTURE else "controlPlane")
        )
    classes = "machinePoolClass" if slot.part.role == Role.POOL else "machineDeploymentClass"
    return any(
        pattern == worker_class
        or (pattern.startswith("*") and worker_class.endswith(pattern[1:]))
        or (pattern.endswith("*") and worker_class.startswith(pattern[:-1]))
        for pattern in resources.get(classes, {}).get("names", [])
    )


async def _operation(written: Json, variables: Json) -> Json:
    op, path, source = written.get("op"), written.get("path"), written.get("valueFrom") or {}
    if op == "remove":
        return {"op": op, "path": path}
    if op not in ("add", "replace") or ("value" in written) + len(source) != 1:
        raise TopologyError(
            f"{op} at {path} must be add or replace with one of value, valueFrom.variable and valueFrom.template"
        )
    if "value" in written:
        return {"op": op, "path": path, "value": written["value"]}
    value = (
        _looked_up(source["variable"], variables)
        if "variable" in source
        else await _rendered(source["template"], variables)
    )
    return {"op": op, "path": path, "value": value}


def _looked_up(path: str, variables: Json) -> Any:
    value: Any = variables
    for index, key in re.findall(r"\[(\d+)\]|([^.\[]+)", path):
        if isinstance(value, list) and index and int(index) < len(value):
            value = value[int(index)]
        elif isinstance(value, dict) and key in value:
            value = value[key]
        else:
            raise TopologyError(f"the variable {path} is not set")
    return value


async def _rendered(text: str, variables: Json) -> Any:
    await asyncio.sleep(0)  # Each template has a budget of its own, and a class may have thousands.
    rendered = Template(text, functions=FUNCTIONS).render(variables)
    try:
        return load(rendered, most_values=_MOST_VALUES)
    except YamlError as error:
        raise TopologyError(f"its template does not give valid YAML: {error}") from None


def _applied(document: Json, operation: Mapping[str, Any]) -> Json:
    try:
        result = jsonpatch.apply_patch(document, [copy.deepcopy(dict(operation))])
    except (jsonpatch.JsonPatchException, jsonpatch.JsonPointerException, TypeError):
        # The library's message would quote the template, with the values that earlier patches put into it.
        result = None
    if not isinstance(result, dict) or not isinstance(result.get("spec", {}), dict):
        raise TopologyError(f"{operation.get('op')} at {operation.get('path')} does not fit the template")
    return result

"""`reconcilekit crd`."""

import argparse
import re
import shlex
import sys
from pathlib import Path
from typing import Any

from reconcilekit.cli.errors import CommandError
from reconcilekit.cli.kinds import check_conversion, crds_of, groups_of, in_groups, is_hand_written
from reconcilekit.cli.loading import load_module, without_a_cluster
from reconcilekit.cli.output import check_replaceable, write
from reconcilekit.codegen import read_crds
from reconcilekit.codegen.compatibility import harmful_changes
from reconcilekit.codegen.versions import unconverted_difference
from reconcilekit.kube_yaml import YamlError, dump_all, load_all
from reconcilekit.model import Resource, definition_of
from reconcilekit.model.merge_patch import Json, changed_paths
from reconcilekit.runtime.manager.known_kinds import declared_kinds, is_built_in
from reconcilekit.webhook.registration import CONVERSION_PATH


@without_a_cluster()
def run(options: argparse.Namespace) -> None:
    if options.check and not options.output:
        raise CommandError("--check needs the file to compare with; name it with --output")
    if options.output and options.output.suffix not in (".yaml", ".yml"):
        raise CommandError(f"CRDs are written as YAML, so {options.output} must end in .yaml")
    kinds = [cls for name in options.modules for cls in _kinds_in(name)]
    if len(groups := groups_of(kinds)) > 1 and not options.group:
        raise CommandError(
            f"the models are in the groups {', '.join(groups)}; name each that is yours with --group, "
            "so that nobody else's CRD is replaced"
        )
    crds = crds_of(in_groups(kinds, options.group or groups))
    for crd in crds:
        if options.conversion_service and unconverted_difference(crd):
            crd["spec"]["conversion"] = _conversion_by(options.conversion_service)
        check_conversion(crd, "use `reconcilekit manifests`, or pass --conversion-service NAMESPACE/NAME")
    if not options.check:
        check_replaceable(options.output, _holds_only_crds)
        for harm in _harms(crds, options.output):
            print(f"warning: {harm}", file=sys.stderr)
        write(dump_all(crds), options.output)
    elif difference := _difference(crds, options.output):
        flags = [f"--group={group}" for group in options.group]
        flags += [f"--conversion-service={options.conversion_service}"] if options.conversion_service else []
        remedy = shlex.join(["reconcilekit", "crd", *options.modules, *flags, "-o", str(options.output)])
        harms = "".join(f"\nwarning: {harm}" for harm in _harms(crds, options.output))
        raise CommandError(f"{options.output} is out of date ({difference}); run: {remedy}{harms}")


def _harms(crds: list[Json], file: Path | None) -> list[str]:
    """What the new CRDs would do to objects that are stored under those in the file."""
    try:
        saved = read_crds(file) if file else []
    except (FileNotFoundError, ValueError):
        return []
    new = {crd["metadata"]["name"]: crd for crd in crds}
    try:
        return [harm for old in saved for harm in harmful_changes(old, new.get(old["metadata"]["name"]))]
    except (AttributeError, KeyError, TypeError):
        return [f"{file} has a malformed CRD, so the changes from it are not checked"]


def _conversion_by(service: str) -> Json:
    if not (match := re.fullmatch(r"(?P<namespace>[a-z0-9-]+)/(?P<name>[a-z0-9-]+)", service)):
        raise CommandError(f"--conversion-service {service} is not NAMESPACE/NAME")
    config = {"service": match.groupdict() | {"path": CONVERSION_PATH}}
    return {"strategy": "Webhook", "webhook": {"clientConfig": config, "conversionReviewVersions": ["v1"]}}


def _holds_only_crds(content: bytes) -> bool:
    try:
        documents = [one for one in load_all(content) if one]
    except YamlError:
        return False
    return all(isinstance(one, dict) and one.get("kind") == "CustomResourceDefinition" for one in documents)


def _kinds_in(name: str) -> list[type[Resource]]:
    module, declared = load_module(name), set(declared_kinds())
    classes = [value for value in vars(module).values() if isinstance(value, type) and value in declared]
    # What it merely imports from elsewhere is for others to define.
    kinds = [
        cls
        for cls in classes
        if cls.__module__ == module.__name__ or is_hand_written(cls, module)
        if not is_built_in(definition_of(cls).gvk)
    ]
    if not kinds:
        raise CommandError(f'{name} has no custom kind; declare one with @resource("example.com/v1")')
    return kinds


def _difference(crds: list[dict[str, Any]], file: Path) -> str | None:
    """By content, so that comments and line ends do not count."""
    try:
        saved = read_crds(file)
    except (FileNotFoundError, ValueError) as error:
        return str(error)
    old, new = ({str((crd.get("metadata") or {}).get("name")): crd for crd in each} for each in (saved, crds))
    return next((f"it differs at {path}" for path in changed_paths(old, new)), None)

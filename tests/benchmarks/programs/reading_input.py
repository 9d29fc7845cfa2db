"""Feeds one reader inputs of some sizes within 1.5 GB of address space, and prints what that cost.

Usage: reading_input.py CASE SIZE,... FOLDER
"""

import gc
import json
import resource
import statistics
import sys
import time
import tracemalloc
from pathlib import Path

from reconcilekit import Error, Selector
from reconcilekit.codegen import models_from_crds, read_crds
from reconcilekit.controllers.gotemplate.template import Template
from reconcilekit.controllers.machine.api import ClusterClass, Topology
from reconcilekit.controllers.machine.topology.variables import complete_variables
from reconcilekit.controllers.maintenance import load_config
from reconcilekit.kube_yaml import dump_all
from reconcilekit.model import parse_duration
from tests.support.crds import TEXT, array, crd, obj


def importing(text):
    (file := Path(sys.argv[3], f"crd-{len(text)}.yaml")).write_text(text)
    return lambda: models_from_crds(read_crds(file))


def crd_fields(count):
    return importing(dump_all([crd("Wide", **{f"part{n}": obj(**{f"f{n}": TEXT}) for n in range(count)})]))


def crd_bytes(count):
    return importing(
        dump_all([crd("Long", note=TEXT | {"description": "HERE"})]).replace("HERE", "a " * (count // 2))
    )


def crd_levels(count):
    return importing('{"a": ' * count + "1" + "}" * count)


def yaml_aliases(levels):
    lines = (f"a{n}: &a{n} [{','.join([f'*a{n - 1}'] * 9)}]" for n in range(1, levels))
    return importing("\n".join(["a0: &a0 [x]", *lines]))


def maintenance_checks(count):
    checks = [{"type": "hasLabel", "name": f"c{n}", "config": {"key": "k"}} for n in range(count)]
    text = json.dumps({"intervals": {"requeue": "5m"}, "instances": {"check": checks}})
    return lambda: load_config(text)


def template_actions(count):
    return lambda: Template("{{ .a }}" * count).render({"a": "b"})


def template_steps(count):
    data = {"items": [1] * count}
    return lambda: Template("{{ range .items }}{{ . }}{{ end }}").render(data)


def variable_values(count):
    schema = array(TEXT | {"pattern": "^([a-z0-9]+[-.]?)+$"}, uniqueItems=True)
    definitions = {
        "spec": {"variables": [{"name": "v", "required": True, "schema": {"openAPIV3Schema": schema}}]}
    }
    given = {"variables": [{"name": "v", "value": [f"host-{n}" for n in range(count)]}]}
    return lambda: complete_variables(Topology.from_dict(given), ClusterClass.from_dict(definitions))


def selector_terms(count):
    text = ",".join(f"key{n} in (a, b)" for n in range(count))
    return lambda: Selector.of(text)


def duration_terms(count):
    return lambda: parse_duration("1s" * count)


def measured(read):
    start = time.process_time()
    try:
        read()
    except (ValueError, Error) as error:
        return time.process_time() - start, str(error)[:300]
    return time.process_time() - start, None


def costs(read, runs):
    tracemalloc.start()
    _, refusal = measured(read)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return {"seconds": statistics.mean(seconds for seconds, _ in runs), "bytes": peak, "refusal": refusal}


if __name__ == "__main__":
    resource.setrlimit(resource.RLIMIT_AS, (1_500_000_000,) * 2)
    reads = [globals()[sys.argv[1]](int(size)) for size in sys.argv[2].split(",")]
    gc.freeze()
    # The sizes take turns, since a shared machine's speed can halve from one second to the next.
    _, *rounds = [list(map(measured, reads)) for _ in range(10)]
    print(json.dumps(list(map(costs, reads, zip(*rounds, strict=True)))))

"""CRDs as other projects write them, and the modules that are imported from them."""

import sys
import types
from contextlib import contextmanager

import pytest

from reconcilekit.codegen import models_from_crds

GROUP = "others.example.com"
TEXT = {"type": "string"}
TIME = {"type": "string", "format": "date-time"}


def obj(*required, **properties):
    return {"type": "object", "properties": properties} | ({"required": list(required)} if required else {})


def array(items, **keywords):
    return {"type": "array", "items": items, **keywords}


def crd(kind, **properties):
    plural = f"{kind.lower()}s"
    version = {
        "name": "v1",
        "served": True,
        "storage": True,
        "schema": {"openAPIV3Schema": obj(**properties)},
    }
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{plural}.{GROUP}"},
        "spec": {
            "group": GROUP,
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": plural},
            "versions": [version | ({"subresources": {"status": {}}} if "status" in properties else {})],
        },
    }


@contextmanager
def loaded(source):
    module = types.ModuleType("imported_models")
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(sys.modules, module.__name__, module)
        exec(source, vars(module))
        yield module


def imported(*crds, **options):
    return loaded(models_from_crds(crds, **options))

"""Both ways between models and schemas: CRDs from models, and models from CRDs or OpenAPI."""

from reconcilekit.codegen.crd import crd_from_model
from reconcilekit.codegen.from_crds import models_from_crds
from reconcilekit.codegen.from_openapi import models_from_openapi
from reconcilekit.codegen.manifests import read_crds

__all__ = ["crd_from_model", "models_from_crds", "models_from_openapi", "read_crds"]

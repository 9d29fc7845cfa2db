"""Deletes claims when their time is up."""

from datetime import timedelta

from reconcilekit import Controller, Manager, ObjectReconciler, Result, generation_changed
from reconcilekit.controllers.disruption import NodeClaim
from reconcilekit.controllers.nodes.parts.base import Part
from reconcilekit.controllers.nodes.rules.claims import expiry_of


class Expiration(Part, ObjectReconciler[NodeClaim]):
    """Deletes each claim `spec.expireAfter` after its creation, whatever the budgets say. Its drain is as usual."""

    name = "nodeclaim.expiration"

    def _register(self, manager: Manager) -> Controller:
        manager.permit(NodeClaim, "delete")
        builder = manager.controller(
            NodeClaim, name=self.name, predicates=[self._manages, generation_changed]
        )
        return builder.complete(self, workers=self.workers)

    async def reconcile(self, claim: NodeClaim, /) -> Result | None:
        """Delete the claim, or come back when it expires."""
        expiry = expiry_of(claim)
        if expiry is None or claim.metadata.deletion_timestamp or not self._manages(claim):
            return None
        if (left := expiry - self.clock.now()) > timedelta(0):
            return Result(requeue_after=left)
        self.recorder.normal(claim, "Expired", f"it is older than {claim.spec.expire_after}, and is deleted")
        await self.client.delete(claim, missing_ok=True)
        return None

"""What deletions need of kube-controller-manager: collecting garbage, emptying namespaces and releasing claims."""

from collections import defaultdict, deque
from collections.abc import Callable

from reconcilekit.model import Json
from reconcilekit.testing.memory.builtin.preparation import CLAIM_PROTECTION
from reconcilekit.testing.memory.store import Change, Stored
from reconcilekit.testing.memory.writes import Writer


class Collector:
    """Notes what each write may have made collectable, and collects it when `run` is called.

    A deletion that `needs_review` by a webhook stays in `unapproved` until `approve` is called for it.
    """

    def __init__(self, writer: Writer, needs_review: Callable[[Stored], bool]) -> None:
        self.unapproved: dict[str, Stored] = {}
        self._needs_review = needs_review
        self._approved: set[str] = set()
        self._writer = writer
        self._store = writer.store
        self._by_uid = {stored.uid: stored for stored in self._store.everything()}
        # Dicts stand in for sets, whose order would differ between processes.
        self._dependents: defaultdict[str, dict[str, None]] = defaultdict(dict)
        self._pending: deque[str] = deque()
        self._store.listeners.append(self._note)

    def run(self) -> None:
        while self._pending:
            stored = self._by_uid.get(self._pending.popleft())
            if stored is None:
                continue
            finalizers = stored.metadata.get("finalizers", ())
            if not stored.deleting:
                self._collect_if_ownerless(stored)
            elif "orphan" in finalizers:
                self._orphan_dependents(stored)
            elif "foregroundDeletion" in finalizers:
                self._await_dependents(stored)
            elif stored.kind.resource == "namespaces":
                self._empty_namespace(stored)
            elif CLAIM_PROTECTION in finalizers and not self._is_in_use(stored):
                self._release(stored, CLAIM_PROTECTION)

    def approve(self, stored: Stored) -> None:
        self._approved.add(stored.uid)
        self._pending.append(stored.uid)
        self._wake_if_deleting(self._store.get("namespaces", "", stored.namespace))
        self.unapproved.pop(stored.uid, None)
        self.run()
        self._approved.discard(stored.uid)

    def _delete(self, stored: Stored, options: Json) -> None:
        if stored.uid in self._approved or not self._needs_review(stored):
            self._writer.delete(stored, options)
        else:
            self.unapproved[stored.uid] = stored

    def _note(self, change: Change) -> None:
        stored = change.new
        if self.unapproved.pop(stored.uid, None):
            self._wake_if_deleting(self._store.get("namespaces", "", stored.namespace))
        for owner in _owners(change.old) if change.old else ():
            self._dependents[owner["uid"]].pop(stored.uid, None)
            self._wake_if_deleting(self._by_uid.get(owner["uid"]))
        if change.type == "DELETED":
            del self._by_uid[stored.uid]
            for name in _claims_of(stored) if stored.kind.resource == "pods" else ():
                self._wake_if_deleting(self._store.get("persistentvolumeclaims", stored.namespace, name))
            self._pending.extend(self._dependents[stored.uid])
            self._wake_if_deleting(self._store.get("namespaces", "", stored.namespace))
            return
        self._by_uid[stored.uid] = stored
        for owner in _owners(stored):
            self._dependents[owner["uid"]][stored.uid] = None
        if _waits_for_dependents(stored) and not (change.old and _waits_for_dependents(change.old)):
            self._pending.extend(self._dependents[stored.uid])
        self._pending.append(stored.uid)

    def _wake_if_deleting(self, stored: Stored | None) -> None:
        if stored is not None and stored.deleting:
            self._pending.append(stored.uid)

    def _collect_if_ownerless(self, stored: Stored) -> None:
        references = _owners(stored)
        found = [(reference, self._by_uid.get(reference["uid"])) for reference in references]
        if not stored.namespace and any(owner and owner.namespace for _, owner in found):
            return  # The real collector cannot resolve such a reference, and leaves the object alone.
        present = [
            (ref, owner) for ref, owner in found if owner and owner.namespace in ("", stored.namespace)
        ]
        solid = [reference for reference, owner in present if not _waits_for_dependents(owner)]
        if len(solid) == len(references):
            return
        if solid:
            self._store.put(stored.with_metadata(ownerReferences=solid))
        elif present and self._dependents[stored.uid]:
            self._delete(stored, {"propagationPolicy": "Foreground"})
        else:
            chosen = {"orphan", "foregroundDeletion"}.intersection(stored.metadata.get("finalizers", ()))
            self._delete(stored, {} if chosen else {"propagationPolicy": "Background"})

    def _orphan_dependents(self, owner: Stored) -> None:
        for uid in list(self._dependents[owner.uid]):
            dependent = self._by_uid[uid]
            others = [reference for reference in _owners(dependent) if reference["uid"] != owner.uid]
            self._store.put(dependent.with_metadata(ownerReferences=others))
        self._release(owner, "orphan")

    def _await_dependents(self, owner: Stored) -> None:
        references = (ref for uid in self._dependents[owner.uid] for ref in _owners(self._by_uid[uid]))
        if not any(ref["uid"] == owner.uid and ref.get("blockOwnerDeletion") for ref in references):
            self._release(owner, "foregroundDeletion")

    def _release(self, stored: Stored, finalizer: str) -> None:
        rest = [name for name in stored.metadata["finalizers"] if name != finalizer]
        self._writer.replace(stored, stored.with_metadata(finalizers=rest))

    def _is_in_use(self, claim: Stored) -> bool:
        pods = self._store.of("pods", claim.namespace)
        return any("nodeName" in pod.obj["spec"] and claim.name in _claims_of(pod) for pod in pods)

    def _empty_namespace(self, namespace: Stored) -> None:
        for stored in list(self._store.everything(namespace.name)):
            if not stored.deleting:
                self._delete(stored, {"propagationPolicy": "Background"})
        finalizers = namespace.obj["spec"].get("finalizers", ())
        if "kubernetes" in finalizers and next(self._store.everything(namespace.name), None) is None:
            rest = [name for name in finalizers if name != "kubernetes"]
            emptied = {**namespace.obj, "spec": {"finalizers": rest} if rest else {}}
            self._writer.replace(namespace, Stored(namespace.kind, emptied, namespace.owners))


def _claims_of(pod: Stored) -> list[str]:
    sources = (volume.get("persistentVolumeClaim") for volume in pod.obj["spec"].get("volumes", ()))
    return [source["claimName"] for source in sources if source]


def _owners(stored: Stored) -> list[Json]:
    references: list[Json] = stored.metadata.get("ownerReferences", [])
    return references


def _waits_for_dependents(stored: Stored) -> bool:
    return stored.deleting and "foregroundDeletion" in stored.metadata.get("finalizers", ())

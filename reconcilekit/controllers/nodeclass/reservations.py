"""Capacity reservations, which unlike the other resources change by the mere passing of time."""

from datetime import datetime

from reconcilekit import Clock, Result, SystemClock, get_logger
from reconcilekit.controllers.disruption import ConditionSet
from reconcilekit.controllers.nodeclass.api import (
    CAPACITY_RESERVATIONS_READY,
    EC2NodeClass,
    ResolvedCapacityReservation,
)
from reconcilekit.controllers.nodeclass.protocols import CapacityReservationProvider, Record
from reconcilekit.controllers.nodeclass.step import MINUTE, Step, set_entries

log = get_logger(__name__)

# EC2 starts to terminate a capacity block's instances half an hour before its end; draining gets ten minutes.
_BLOCK_NOTICE = 40 * MINUTE


def capacity_reservation_from_ec2(
    reservation: Record, /, *, now: datetime | None = None
) -> ResolvedCapacityReservation:
    """The status entry for one of EC2's records. Raises `ValueError` for one that the CRD cannot hold."""
    name, end = reservation["CapacityReservationId"], reservation.get("EndDate")
    criteria = reservation.get("InstanceMatchCriteria", "")
    kind = reservation.get("ReservationType") or "default"
    if criteria not in ("open", "targeted"):
        raise ValueError(f"{name} has instance match criteria {criteria!r}, not open or targeted")
    if kind not in ("default", "capacity-block"):
        raise ValueError(f"{name} has reservation type {kind!r}, not default or capacity-block")
    expiring = kind == "capacity-block" and end and (now or SystemClock().now()) >= end - _BLOCK_NOTICE
    return ResolvedCapacityReservation(
        id=name,
        availability_zone=reservation["AvailabilityZone"],
        instance_type=reservation["InstanceType"],
        owner_id=reservation["OwnerId"],
        instance_match_criteria=criteria,
        end_time=end,
        reservation_type=kind,
        interruptible=bool(reservation.get("Interruptible")),
        state="expiring" if expiring else "active",
    )


class CapacityReservation(Step):
    """Keeps `status.capacityReservations` and `CapacityReservationsReady`."""

    condition = CAPACITY_RESERVATIONS_READY

    def __init__(self, provider: CapacityReservationProvider, *, clock: Clock | None = None) -> None:
        super().__init__(clock=clock)
        self.provider = provider

    async def _resolve(self, node_class: EC2NodeClass, conditions: ConditionSet) -> Result:
        wanted = node_class.spec.capacity_reservation_selector_terms
        records = await self.provider.list(node_class) if wanted else ()
        now, entries = self.clock.now(), []
        for record in sorted(records, key=lambda one: one["CapacityReservationId"]):
            if record.get("EndDate") and record["EndDate"] <= now:
                continue
            try:
                entries.append(capacity_reservation_from_ec2(record, now=now))
            except ValueError as error:
                log.warning("leaving out a capacity reservation", error=str(error))
        set_entries(node_class, "capacity_reservations", entries)
        conditions.set_true(self.condition)
        return Result(requeue_after=min([MINUTE, *(one.end_time - now for one in entries if one.end_time)]))

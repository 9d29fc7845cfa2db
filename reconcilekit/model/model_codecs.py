"""The codecs for a model inside another, and for a list of conditions."""

from typing import Any

from reconcilekit.model.codecs import Codec, ListCodec, Misfit
from reconcilekit.model.condition_types import Conditions, fitted, is_condition_class
from reconcilekit.model.location import Location, field_error
from reconcilekit.model.merge_patch import same_json


class ModelCodec(Codec):
    def __init__(self, cls: Any) -> None:
        self._cls = cls
        self.expected = f"an object ({cls.__name__})"

    def decode(self, raw: Any, location: Location) -> Any:
        if not isinstance(raw, dict):
            raise self.mismatch(raw, location)
        return self._cls._wrap(raw, location)

    def encode(self, value: Any, location: Location) -> Any:
        if not isinstance(value, self._cls):
            raise field_error(location, f"must be a {self._cls.__name__}, but is a {type(value).__name__}")
        return value._wire(location)

    def encode_as_member(self, value: Any, location: Location) -> Any:
        wire = self.encode(value, location)
        for each in value._fields.values():
            if each.tags and each.has_default and each.wire_name not in wire and each.default() is not None:
                wire = wire | {each.wire_name: each.codec.encode(each.default(), location)}
        return wire

    def misfit(self, raw: Any, location: Location) -> Misfit:
        if not isinstance(raw, dict):
            return Misfit(errors=1)
        parts = [Misfit(undeclared=sum(not self._cls._declares(key) for key in raw))]
        own = self._cls._type_meta() if hasattr(self._cls, "_type_meta") else {}
        parts.append(Misfit(wrong_tags=sum(raw.get(key, value) != value for key, value in own.items())))
        for each in self._cls._fields.values():
            if (value := raw.get(each.wire_name)) is None:
                parts.append(Misfit(errors=each.is_required))
            elif each.tags:
                parts.append(Misfit(wrong_tags=value not in each.tags))
            else:
                wrong_tags, errors, undeclared = each.codec.misfit(value, location)
                parts.append(Misfit(errors=wrong_tags + errors, undeclared=undeclared))
        return Misfit.total(parts)

    def is_respelling(self, one: Any, other: Any) -> bool:
        if not (isinstance(one, dict) and isinstance(other, dict) and one.keys() == other.keys()):
            return False
        declared = {each.wire_name: each for each in self._cls._fields.values()}
        return all(
            key in declared and declared[key].codec.is_respelling(item, other[key])
            for key, item in one.items()
            if not same_json(item, other[key])
        )


class ConditionsCodec(ListCodec):
    def __init__(self, cls: Any) -> None:
        super().__init__(cls._codec())
        self._cls = cls

    def decode(self, raw: Any, location: Location) -> Any:
        conditions = Conditions(super().decode(raw, location))
        conditions.item_class = self._cls
        return conditions

    def encode(self, value: Any, location: Location) -> Any:
        return super().encode(list(map(self._own, value)) if isinstance(value, list) else value, location)

    def _own(self, item: Any) -> Any:
        """In an empty list that was assigned, `set_condition` could only put a standard condition."""
        if isinstance(item, self._cls) or not is_condition_class(type(item)):
            return item
        return self._cls._wrap(fitted(item._wire(), self._cls))

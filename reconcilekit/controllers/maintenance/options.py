"""What a plugin's factory sees of the file."""

from typing import Any, TypeVar

from reconcilekit.controllers.maintenance.decoder import Decoder
from reconcilekit.controllers.maintenance.problems import ConfigError

T = TypeVar("T")


class Options:
    """The `config` of one instance, as its factory gets it."""

    def __init__(self, decoder: Decoder, values: Any, path: str) -> None:
        self._decoder, self._values, self._path = decoder, values, path

    def decode(self, struct: type[T], /, *, exact: bool = False) -> T:
        """An instance of an attrs class, dataclass or msgspec Struct. If an option is bad, the factory ends here.

        A field's key is its name in camelCase. Without a default it is required, and may not be empty or zero.
        Its type is `str`, `int`, `float`, `bool`, `timedelta`, a struct, a list or tuple of these, or one of
        these `| None`. `Annotated[T, parse]` is text that `parse` converts, or refuses with a `ValueError`.
        With `exact`, an unknown key is an error, and so is a string or boolean that needs coercion.
        """
        errors = self._decoder.report.errors
        before = len(errors)
        decoded: T = self._decoder.struct(struct, self._values, self._path, exact=exact)
        if len(errors) > before:
            raise ReportedError(errors[before:])
        return decoded

    def error(self, key: str, message: str, /) -> None:
        """Make the configuration invalid because of one option."""
        self._decoder.report.error(f"{self._path}.{key}", message)

    def warn(self, key: str, message: str, /) -> None:
        """Point out something doubtful about one option."""
        self._decoder.report.warn(f"{self._path}.{key}", message)


class ReportedError(ConfigError):
    """Ends a factory whose problems are in the report already."""

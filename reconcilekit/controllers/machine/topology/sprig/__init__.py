"""The functions of Sprig that patches may use. In each, the value that is piped in comes last.

Those whose result differs from call to call are left out, since each reconcile would replace the Machines.
"""

from collections.abc import Callable, Mapping
from typing import Any

from reconcilekit.controllers.gotemplate.functions import BUILTINS
from reconcilekit.controllers.machine.topology.sprig import containers, encodings, numbers, text, versions

_PLAIN = {
    **BUILTINS,
    **containers.FUNCTIONS,
    **encodings.FUNCTIONS,
    **numbers.FUNCTIONS,
    **text.FUNCTIONS,
    **versions.FUNCTIONS,
}
# In Go, each of these has a twin that returns an error where it panics. Either way the template fails.
_WITH_A_TWIN = (
    "append chunk compact deepCopy first has initial last merge mergeOverwrite prepend push regexFind regexFindAll "
    "regexMatch regexReplaceAll regexReplaceAllLiteral regexSplit rest reverse slice toJson toPrettyJson toRawJson "
    "uniq without"
)

FUNCTIONS: Mapping[str, Callable[..., Any]] = _PLAIN | {
    f"must{name[0].upper()}{name[1:]}": _PLAIN[name] for name in _WITH_A_TWIN.split()
}

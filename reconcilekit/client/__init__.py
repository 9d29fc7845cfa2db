"""Talks to an API server: configuration, the transport seam, discovery, every verb, and typed errors."""

from reconcilekit.client.client import Client
from reconcilekit.client.connection.config import Config
from reconcilekit.client.connection.proxy import choose_proxy
from reconcilekit.client.discovery import ApiResource
from reconcilekit.client.errors import (
    AlreadyExistsError,
    ApiError,
    BadRequestError,
    ConfigError,
    ConflictError,
    ConnectError,
    ConnectionLostError,
    ExpiredError,
    ForbiddenError,
    GatewayTimeoutError,
    GoneError,
    InternalError,
    InvalidError,
    KindNotServedError,
    MethodNotAllowedError,
    NotAcceptableError,
    NotFoundError,
    RequestEntityTooLargeError,
    ServerTimeoutError,
    ServiceUnavailableError,
    SilentConnectionError,
    StatusCause,
    TooManyRequestsError,
    TransportError,
    UnauthorizedError,
    UnsupportedMediaTypeError,
)
from reconcilekit.client.field_managers import FieldManagers
from reconcilekit.client.patches import JsonPatch, MergePatch, Patch, StrategicMergePatch
from reconcilekit.client.pod_exec import ExecError, ExecResult
from reconcilekit.client.reader import Change, Reader
from reconcilekit.client.retry import retry_on_conflict
from reconcilekit.client.session import Connection
from reconcilekit.client.subresource import Subresource
from reconcilekit.client.transport import ApiRequest, ApiResponse, ApiStream, Transport
from reconcilekit.client.transport.http import HttpTransport
from reconcilekit.client.upsert import Upsert
from reconcilekit.client.writer import Propagation, WriteOptions

__all__ = [
    "AlreadyExistsError",
    "ApiError",
    "ApiRequest",
    "ApiResource",
    "ApiResponse",
    "ApiStream",
    "BadRequestError",
    "Change",
    "Client",
    "Config",
    "ConfigError",
    "ConflictError",
    "ConnectError",
    "Connection",
    "ConnectionLostError",
    "ExecError",
    "ExecResult",
    "ExpiredError",
    "FieldManagers",
    "ForbiddenError",
    "GatewayTimeoutError",
    "GoneError",
    "HttpTransport",
    "InternalError",
    "InvalidError",
    "JsonPatch",
    "KindNotServedError",
    "MergePatch",
    "MethodNotAllowedError",
    "NotAcceptableError",
    "NotFoundError",
    "Patch",
    "Propagation",
    "Reader",
    "RequestEntityTooLargeError",
    "ServerTimeoutError",
    "ServiceUnavailableError",
    "SilentConnectionError",
    "StatusCause",
    "StrategicMergePatch",
    "Subresource",
    "TooManyRequestsError",
    "Transport",
    "TransportError",
    "UnauthorizedError",
    "UnsupportedMediaTypeError",
    "Upsert",
    "WriteOptions",
    "choose_proxy",
    "retry_on_conflict",
]

"""Admission and conversion webhooks, served by a Manager on every replica."""

from reconcilekit.webhook.admission import Defaulter, Problems, Validator
from reconcilekit.webhook.conversion import Spoke
from reconcilekit.webhook.request import AdmissionRequest, UserInfo, current_admission
from reconcilekit.webhook.server import WebhookServer

__all__ = [
    "AdmissionRequest",
    "Defaulter",
    "Problems",
    "Spoke",
    "UserInfo",
    "Validator",
    "WebhookServer",
    "current_admission",
]

"""Admission and conversion webhooks, served by a Manager on every replica."""

from reconcilekit.webhook.conversion import Spoke
from reconcilekit.webhook.request import AdmissionRequest, UserInfo, current_admission
from reconcilekit.webhook.server import WebhookServer

__all__ = ["AdmissionRequest", "Spoke", "UserInfo", "WebhookServer", "current_admission"]

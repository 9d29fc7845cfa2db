"""The one error that every part of the local control plane raises."""


class ControlPlaneError(RuntimeError):
    """The local control plane could not be installed, started or used."""

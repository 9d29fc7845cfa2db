"""Finds the control plane's programs, and installs them once per user when there are none."""

import asyncio
import os
import shutil
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import filelock
import platformdirs

from reconcilekit.testing.control_plane.errors import ControlPlaneError

KUBERNETES_VERSION = "1.34"
_PACKAGES = (f"kubernetes-server {KUBERNETES_VERSION}.*", f"kubernetes-client {KUBERNETES_VERSION}.*", "etcd")
_KUBEBUILDER_FOLDER = Path("/usr/local/kubebuilder/bin")


def find_binary(name: str, folder: Path | None) -> Path:
    """The program `name`. A place that the user chose is never silently passed over."""
    variable = "TEST_ASSET_" + name.upper().replace("-", "_")
    if chosen := os.environ.get(variable):
        return _executable(Path(chosen), variable)
    if chosen := os.environ.get("KUBEBUILDER_ASSETS"):
        return _executable(Path(chosen, name), "KUBEBUILDER_ASSETS")
    if folder is not None:
        return _executable(folder / name, "the binaries argument")
    if (_KUBEBUILDER_FOLDER / name).is_file():
        return _KUBEBUILDER_FOLDER / name
    return installed(f"kubernetes-{KUBERNETES_VERSION}", _PACKAGES) / "bin" / name


def _executable(path: Path, chosen_by: str) -> Path:
    if not (path.is_file() and os.access(path, os.X_OK)):
        raise ControlPlaneError(
            f"{path}, chosen by {chosen_by}, is not an executable file. "
            f"Correct {chosen_by}, or remove it to have the program installed."
        )
    return path.absolute()


def installed(folder: str, packages: Sequence[str]) -> Path:
    """The folder of the user's cache that has these packages of conda-forge."""
    cache = platformdirs.user_cache_path("reconcilekit")
    prefix = cache / folder
    # Written last, so that an interrupted installation is never taken for a whole one.
    complete = prefix / ".complete"
    if complete.exists():
        return prefix
    try:
        cache.mkdir(parents=True, exist_ok=True)
        with filelock.FileLock(cache / "install.lock"):
            if not complete.exists():
                print(f"Installing {', '.join(packages)} in {prefix}", file=sys.stderr)
                shutil.rmtree(prefix, ignore_errors=True)
                # In a thread, because the caller's own may be running an event loop.
                with ThreadPoolExecutor(1) as thread:
                    thread.submit(asyncio.run, _install(packages, prefix, cache / "downloads")).result()
                shutil.rmtree(cache / "downloads", ignore_errors=True)
                complete.touch()
    except Exception as error:  # py-rattler's errors have no base class of their own
        raise ControlPlaneError(
            f"Could not install the control plane from conda-forge in {prefix}: {error}\n"
            "Check the network and the disk, or set KUBEBUILDER_ASSETS to a folder that holds "
            "etcd, kube-apiserver and kubectl."
        ) from error
    return prefix


async def _install(packages: Sequence[str], prefix: Path, downloads: Path) -> None:
    import rattler  # a large extension module that only the first run needs

    records = await rattler.solve(
        ["conda-forge"],
        packages,
        gateway=rattler.Gateway(cache_dir=downloads / "index", show_progress=True),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(records, prefix, cache_dir=downloads / "packages", show_progress=True)

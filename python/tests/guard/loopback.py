"""Keeps a Python process from reaching anything but loopback.

An audit hook sees every use of `socket`, in any thread and however it was imported. Native code
gets past it, so the clients that have some are also told, by the environment, to stay at home.
"""

import ipaddress
import os
import sys
from typing import Any

# Set for a test that downloads a public model. It is in the environment for the test's children.
DOWNLOADS = "DUSQ_TEST_DOWNLOADS"

_ENVIRONMENT = {
    "HF_HUB_OFFLINE": "1",
    "HF_HUB_DISABLE_IMPLICIT_TOKEN": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HF_HUB_DISABLE_XET": "1",
    # The Hub's client overflows on a timeout of many days, which some hosts set.
    "HF_HUB_ETAG_TIMEOUT": "600",
    "HF_TOKEN_PATH": os.devnull,
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_CONFIG_FILE": os.devnull,
    "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
    "NO_GCE_CHECK": "true",
    "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo",
    # A proxy on loopback would pass a request on.
    "no_proxy": "*",
    "NO_PROXY": "*",
}
_CREDENTIALS = ("AWS_", "HF_TOKEN", "HUGGING_FACE_HUB_TOKEN", "GOOGLE_APPLICATION_CREDENTIALS")
_SENDS = {"socket.connect", "socket.sendto", "socket.sendmsg"}
_LOOKUPS = {"socket.getaddrinfo", "socket.gethostbyname", "socket.gethostbyaddr"}

# What was refused. Clients catch errors and try something else, so a test looks here afterwards.
refused: list[str] = []
# If not empty, only these ports of loopback are allowed.
ports: set[int] = set()


def is_allowed(host: str | bytes | None, port: int | None = None) -> bool:
    """Whether that host may be looked up or, with a port, be sent to."""
    name = os.fsdecode(host or "localhost")
    try:
        address = ipaddress.ip_address("127.0.0.1" if name == "localhost" else name)
    except ValueError:
        return DOWNLOADS in os.environ
    if address.is_loopback:
        return port is None or not ports or port in ports
    # Clouds serve their metadata at link-local addresses.
    return DOWNLOADS in os.environ and not address.is_link_local


def check(event: str, arguments: tuple[Any, ...]) -> None:
    """The audit hook."""
    if event in _LOOKUPS:
        address = arguments[:1]
    elif event == "socket.getnameinfo":
        address = arguments[0][:1]
    elif event in _SENDS and isinstance(arguments[1], tuple):  # a Unix socket's is a path
        address = arguments[1][:2]
    else:
        return
    if not is_allowed(*address):
        refused.append(f"{event} {address}")
        raise PermissionError(f"the network guard refuses {refused[-1]}")


def install() -> None:
    """Guard this process and the Python that it starts. Clients read their settings on import."""
    for name in [name for name in os.environ if name.startswith(_CREDENTIALS)]:
        del os.environ[name]
    os.environ.pop(DOWNLOADS, None)
    os.environ.update(_ENVIRONMENT)
    paths = [os.path.dirname(os.path.abspath(__file__)), os.environ.get("PYTHONPATH")]
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, paths))
    sys.addaudithook(check)

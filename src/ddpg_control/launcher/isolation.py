"""Restricts a simulation to loopback, and isolates the runs on one machine from each other."""

import hashlib
import os
import resource
import socket
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

from ddpg_control.errors import InputError

PROFILE_VARIABLE = "FASTRTPS_DEFAULT_PROFILES_FILE"
LOOPBACK_ENV = {
    "RMW_IMPLEMENTATION": "rmw_fastrtps_cpp",
    "ROS_AUTOMATIC_DISCOVERY_RANGE": "LOCALHOST",
    # Each major version of Fast DDS reads its own variable, and rejects the other's XML schema.
    PROFILE_VARIABLE: str(Path(__file__).with_name("loopback_fastdds2.xml")),
    "FASTDDS_DEFAULT_PROFILES_FILE": str(Path(__file__).with_name("loopback_fastdds3.xml")),
    "SKIP_DEFAULT_XML_FILE": "1",
}
NETWORK_PREFIXES = (
    "FASTDDS_",
    "RMW_FASTRTPS_",
    "ROS_DISCOVERY_SERVER",
    "ROS_LOCALHOST_ONLY",
    "ROS_STATIC_PEERS",
    "ROS_SUPER_CLIENT",
)
"""Prefixes of the environment variables that could send ROS traffic off the machine."""
DOMAIN_IDS = range(233)


def build_environment(shell: Mapping[str, str], sim: bool) -> dict[str, str]:
    """The nodes' environment. A real robot keeps the settings in `shell`, by default UDP only."""
    if not sim:
        # A send must not wait for a subscriber behind a link that has stalled.
        return {"FASTDDS_BUILTIN_TRANSPORTS": "UDPv4?non_blocking=true", **shell}
    inherited = {key: value for key, value in shell.items() if not key.startswith(NETWORK_PREFIXES)}
    return inherited | LOOPBACK_ENV


def _find_external_sockets() -> set[tuple[int, int]]:
    """The descriptor and port of each of this process's UDP sockets bound beyond 127.0.0.1.

    Each descriptor is queried directly. The kernel's socket table, which psutil reads, skips rows
    while other processes open and close sockets.
    """
    sockets = set()
    for entry in Path("/proc/self/fd").iterdir():
        with suppress(OSError):  # Not a socket, or already closed.
            probe = socket.socket(fileno=int(entry.name))
            try:
                family, type_, address = probe.family, probe.type, probe.getsockname()
            finally:
                probe.detach()
            is_udp = family in (socket.AF_INET, socket.AF_INET6) and type_ == socket.SOCK_DGRAM
            if is_udp and address[0] != "127.0.0.1" and address[1]:
                sockets.add((int(entry.name), address[1]))
    return sockets


@contextmanager
def restrict_to_loopback() -> Iterator[None]:
    """Wrap the creation of a process's first node, to restrict Fast DDS to the loopback profile.

    ROS adds two transports to any profile. One is UDP on every interface: it cannot listen, since
    the profile's transport has bound its ports, and its sending sockets are closed here. The other
    is shared memory, which leaks files and can hang its peers after a `kill -9`: Fast DDS disables
    it when the file size limit prevents it from allocating its segment.
    """
    if os.environ.get(PROFILE_VARIABLE) != LOOPBACK_ENV[PROFILE_VARIABLE]:
        yield
        return
    existing_sockets = _find_external_sockets()
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (0, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    with Path(os.devnull).open("rb") as null:
        for descriptor, _ in _find_external_sockets() - existing_sockets:
            os.dup2(null.fileno(), descriptor)  # Fast DDS still holds the descriptor's number.
    for segment in Path("/dev/shm").glob("fastrtps_" + "[0-9a-f]" * 16):
        with suppress(OSError):
            if segment.stat().st_size == 0 and not Path(f"{segment}_el").exists():
                segment.unlink()


def acquire_lock(name: str) -> socket.socket | None:
    """Acquire a machine-wide lock, or return None. Closing it or exiting releases it."""
    lock_socket = socket.socket(socket.AF_UNIX)
    try:
        lock_socket.bind(f"\0ddpg_control/{hashlib.sha256(name.encode()).hexdigest()}")
    except OSError:
        lock_socket.close()
        return None
    return lock_socket


def claim_namespace(requested: str | None, sim: bool) -> tuple[str, socket.socket]:
    """Lock the namespace `requested`. A simulation defaults to the first free of /sim, /sim_2...

    Raises:
        InputError: The namespace is in use, or ROS_DOMAIN_ID is invalid.
    """
    domain = os.environ.get("ROS_DOMAIN_ID") or "0"
    if not domain.isdecimal() or int(domain) not in DOMAIN_IDS:
        raise InputError(
            f"ROS_DOMAIN_ID is '{domain}'; set it to a number from 0 to {DOMAIN_IDS[-1]}"
        )
    if sim and requested is None:
        names: Iterator[str] = ("/sim" if n == 1 else f"/sim_{n}" for n in count(1))
    else:
        names = iter(["/" + (requested or "").lstrip("/")])
    for name in names:
        if lock_socket := acquire_lock(f"{int(domain)}{name}"):
            return name, lock_socket
    raise InputError(
        f"another launch is running in the namespace {name}; stop it, or pass another namespace:="
    )

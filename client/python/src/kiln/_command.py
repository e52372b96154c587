"""What is left to the `kiln` command, so that its rules exist once: the user's own daemon, and `native`."""

import os
import platform
import re
import subprocess

from kiln import _installed, _process
from kiln._address import Address
from kiln._errors import failure

USAGE_STATUS = 2
OWN_DAEMON = "a daemon of your own (KILN_SERVER names another)"


def _local(why: str, *arguments: str, daemon: Address | None = None, timeout: float | None = None) -> str:
    environment = {name: value for name, value in os.environ.items() if name != "KILN_SERVER"}
    if daemon:
        environment["KILN_DIR"] = os.path.dirname(daemon.place)
    command = [_installed.command(), *([f"--timeout={timeout}"] if timeout else []), "local", *arguments]
    try:
        # Until the command has started, a fork would inherit the far ends of its pipes and keep them open.
        with _process.unforked:
            child = subprocess.Popen(
                command, env=environment, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.PIPE
            )
    except OSError as error:
        raise failure("unavailable", f"{why} needs the `kiln` command on PATH: {error.strerror}") from error
    with child:
        try:
            printed, said = (text.decode(errors="replace").strip() for text in child.communicate())
        finally:
            child.kill()
    if child.returncode:
        fault = "request" if child.returncode == USAGE_STATUS else "unavailable"
        raise failure(fault, said.removeprefix("kiln: error: ") or f"`kiln` ended with {child.returncode}")
    return printed


def start(daemon: Address, timeout: float | None) -> None:
    _local(OWN_DAEMON, "start", daemon=daemon, timeout=timeout)


def setup(daemon: Address, timeout: float | None, *, again: bool) -> str:
    """Makes sure that `daemon` has this user's version and tools, and returns the tag that says so."""
    variables = frozenset(item for item in os.environ.items() if item[0].startswith("KILN_"))
    tags: dict[object, str] = _process.current().part(setup, {})
    if again or (daemon, variables) not in tags:
        tags[daemon, variables] = _local(OWN_DAEMON, "setup", daemon=daemon, timeout=timeout)
    return tags[daemon, variables]


def target_here(target: str) -> str:
    """`target` as it is meant on this machine, since the daemon may be on another kind."""
    head, comma, features = target.lower().replace(" ", "").partition(",")
    if head.endswith("native"):
        known: dict[str, str] = _process.current().part(target_here, {})
        return known.get(target) or known.setdefault(target, _local("`native`", "target", "--", target))
    if re.fullmatch(r"(cpu|llvm)(:generic)?", head) and "triple=" not in features:
        return f"cpu:{platform.machine()}{comma}{features}"
    return target

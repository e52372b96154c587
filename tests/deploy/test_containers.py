"""The Compose file and the Dockerfile, with no container engine and no registry."""

import json
import shutil

from harness import BINARIES, daemon, tool
from servers import (
    AS_ROOT,
    DATA,
    DEPLOY,
    FOUR_TARGETS,
    TOOLS,
    compiles_and_hits,
    on_loopback,
    outcomes,
    stores_over_http,
    stores_over_redis,
    wait_until_joined,
)


def mirror(release):
    return tool("apt-get", "indextargets", "--no-release-info", "--format=$(REPO_URI)", f"Release: {release}").split()[
        0
    ]


def composed(*variables):
    compose = [TOOLS / "docker-compose", "--file", DEPLOY / "docker/compose.yaml", "--profile=monitoring"]
    return json.loads(tool("env", "--unset=KILN_WITHOUT_TOKEN", *variables, *compose, "config", "--format=json"))[
        "services"
    ]


def start(servers, service, *more_flags):
    """Runs a service's command on loopback. Gives a client, and the ports of other tools' caches."""
    flags, ports = on_loopback(
        " ".join(flag for flag in service["command"] if not flag.startswith(("--listen=", "--http=")))
    )
    return servers.kilnd(*flags.split(), *more_flags)[0], ports


def test_the_compose_file_is_valid_and_its_commands_make_a_fleet_that_compiles(servers, tmp_path):
    services = composed()
    assert {port["host_ip"] for service in services.values() for port in service.get("ports", [])} == {"127.0.0.1"}
    fleet = servers.fleet()
    for role in ["compile", "cache"]:
        kiln, (http, redis) = start(servers, services[role], f"--dir={role}", *fleet)
        wait_until_joined(kiln)
    compiles_and_hits(kiln, tmp_path)
    assert (stores_over_http(http), stores_over_redis(redis)) == (False, False)


def test_one_variable_lets_callers_of_the_compose_file_fill_other_tools_caches(servers):
    service = composed("KILN_WITHOUT_TOKEN=compile,write:*")["cache"]
    assert {7072, 7073} < {port["target"] for port in service["ports"]}
    _, (http, redis) = start(servers, service, "--dir=cache", *servers.fleet())
    assert (stores_over_http(http), stores_over_redis(redis)) == (True, True)


def test_both_images_build_on_a_bare_debian_and_the_package_compiles_there(package, tmp_path):
    """The base image comes from debootstrap, and the binaries under test stand in for the stage `build`."""
    storage, built = tmp_path / "storage", tmp_path / "built/out/kiln"
    shutil.copytree(DATA / "nvidia", built / "nvidia")
    opt = "torch_mlir/_mlir_libs/torch-mlir-opt"
    (built / opt).parent.mkdir(parents=True)
    shutil.copy(DATA / opt, built / opt)
    for file in [package, BINARIES / "kiln", BINARIES / "kilnd"]:
        shutil.copy(file, built)
    buildah = [*AS_ROOT, "env", "BUILDAH_ISOLATION=chroot", "buildah", "--storage-driver=vfs"]
    buildah += [f"--root={storage}/images", f"--runroot={storage}/run"]
    try:
        base = tool(*buildah, "from", "scratch").strip()
        root = tool(*buildah, "mount", base).strip()
        tool(*AS_ROOT, "debootstrap", "--variant=minbase", "bookworm", root, mirror("bookworm"))
        tool(*buildah, "commit", "--quiet", base, "base")
        build = [*buildah, "build", "--pull-never", f"--file={DEPLOY}/docker/Dockerfile", "--build-arg=BASE=base"]
        build += [f"--build-context=build={tmp_path}/built"]
        run = {}
        for stage in ["cache", "compile"]:
            tool(*build, f"--target={stage}", f"--tag={stage}", tmp_path / "built")
            container = tool(*buildah, "from", "--pull-never", stage).strip()
            run[stage] = [*buildah, "run", container, "--", "sh", "-ec"]

        assert json.loads(tool(*run["cache"], "kiln stats --json; kiln stop >&2"))["requests"] == 0
        compile = (
            f"kiln compile /usr/share/doc/kiln/examples/softmax.mlir {' '.join(FOUR_TARGETS)} --json --out-dir /tmp"
        )
        user, lines = tool(*run["compile"], f"trap 'kiln stop >&2' EXIT; id -u; {compile}; {compile}").split("\n", 1)
        assert (user, outcomes(lines)) == ("10001", ["compiled"] * 4 + ["hit"] * 4)
        with daemon() as server:
            here = tool(BINARIES / "kiln", "--server", server, "targets", "--json")
        assert tool(*run["compile"], "kiln targets --json; kiln stop >&2") == here
        purge = "stat -c '%G %a' /etc/kiln/tokens; dpkg --purge kiln >&2; test ! -e /etc/kiln"
        assert tool(*buildah, "run", "--user=root", container, "--", "sh", "-ec", purge) == "kiln 640\n"
    finally:
        tool(*AS_ROOT, "rm", "-rf", "--one-file-system", storage)

"""The unit, its config file, and the package that has them."""

import json
import subprocess
from pathlib import Path

from harness import BINARIES, ROOT, tool
from servers import DEPLOY, compiles_and_hits, on_loopback, stores_over_http, stores_over_redis

UNIT = DEPLOY / "systemd/kilnd.service"
CONFIG = DEPLOY / "systemd/kilnd.toml"


def start_under(unit, servers, config=CONFIG):
    (servers.folder / "tokens").touch()
    filters = ["/usr/bin/python3", Path(__file__).with_name("as_the_unit.py"), unit]
    flags = [f"--config={config}", "--dir=cache", "--tokens=tokens"]
    kiln, url = servers.kilnd(*flags, through=filters)
    return kiln, json.loads(tool("curl", "-qfsS", f"{url}/status.json"))["unconfined"]


def test_systemd_finds_no_fault_in_the_unit(tmp_path):
    unit = tmp_path / UNIT.name
    unit.write_text(UNIT.read_text().replace("/usr/bin/kilnd", str(BINARIES / "kilnd")))
    verdict = subprocess.run(["systemd-analyze", "verify", "--recursive-errors=no", unit], capture_output=True)
    assert (verdict.returncode, verdict.stdout, verdict.stderr) == (0, b"", b"")
    tool("systemd-analyze", "security", "--offline=true", "--threshold=15", unit)


def test_the_unit_allows_every_call_that_the_daemon_and_its_workers_make(servers, tmp_path):
    # Without an error number, systemd kills a process for a call that the unit does not list.
    unit = tmp_path / UNIT.name
    unit.write_text(UNIT.read_text().replace("SystemCallErrorNumber=EPERM", ""))
    kiln, unconfined = start_under(unit, servers)
    assert unconfined is None
    compiles_and_hits(kiln, tmp_path)
    for target, output in [("sm_80", "k.cubin"), ("cpu", "k.so")]:
        tool(*kiln, "compile", ROOT / "examples/saxpy.mlir", "-t", target, "-o", tmp_path / output)
    assert json.loads(tool(*kiln, "stats", "--json"))["crashes"] == 0
    # The config file lets local users compile, and no more.
    assert "admin" in subprocess.run([*kiln, "stop"], capture_output=True, text=True).stderr


def test_two_lines_of_the_config_file_open_the_ports_of_other_tools_caches(servers, tmp_path):
    unit, config, token = tmp_path / UNIT.name, tmp_path / CONFIG.name, servers.token("write:*")
    unit.write_text(UNIT.read_text().replace("SystemCallErrorNumber=EPERM", ""))
    assert "\ncache-" not in CONFIG.read_text()
    settings, (http, redis) = on_loopback(CONFIG.read_text().replace("\n#cache-", "\ncache-"))
    config.write_text(settings)
    start_under(unit, servers, config)
    assert (stores_over_http(http), stores_over_redis(redis)) == (False, False)
    assert (stores_over_http(http, token), stores_over_redis(redis, token)) == (True, True)


def test_workers_could_not_confine_themselves_if_the_unit_left_out_landlock(servers, tmp_path):
    unit = tmp_path / UNIT.name
    unit.write_text(UNIT.read_text().replace("landlock_create_ruleset", ""))
    assert "Landlock" in start_under(unit, servers)[1]


def test_lintian_finds_no_error_in_the_package(package):
    # Rules for Debian's own archive. The worker keeps its symbols for backtraces, and carries its libraries.
    waived = "no-changelog,bogus-mail-host,root-in-contact,embedded-library,unstripped-binary-or-object"
    tool("lintian", "--fail-on=error", f"--suppress-tags={waived}", package)

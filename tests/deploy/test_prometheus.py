"""The metrics, the alert rules and the dashboard's queries, as Prometheus sees them."""

import json
import subprocess
from pathlib import Path

from harness import tool
from servers import DEPLOY, TOOLS, compiles_and_hits, free_port, wait_until

VARIABLES = {"$job": ".+", "$instance": ".+", "$tenant": ".+", "$__range": "1h", "$__rate_interval": "1h"}


def test_the_alerts_fire_when_they_should():
    tool(TOOLS / "promtool", "check", "config", DEPLOY / "docker/prometheus.yml")
    tool(TOOLS / "promtool", "test", "rules", Path(__file__).with_name("alerts.yml"))


def test_prometheus_scrapes_with_a_token_and_has_data_for_every_panel(servers, tmp_path):
    token, port = servers.token("admin", "--expires=90d"), free_port()
    kiln, url = servers.kilnd("--dir=cache", "--tokens=tokens", "--tenant-size=default=1GiB", *servers.fleet())
    scrape = {"job_name": "kiln", "authorization": {"credentials": token}, "scrape_interval": "1s"}
    scrape["static_configs"] = [{"targets": [url.removeprefix("http://")]}]
    (tmp_path / "prometheus.yml").write_text(json.dumps({"scrape_configs": [scrape]}))
    flags = ["--config.file=prometheus.yml", "--storage.tsdb.path=data", f"--web.listen-address=127.0.0.1:{port}"]
    servers.start(TOOLS / "prometheus", *flags)

    def has_data(query):
        for variable, value in VARIABLES.items():
            query = query.replace(variable, value)
        ask = ["curl", "-qs", f"http://127.0.0.1:{port}/api/v1/query", "--data-urlencode", f"query={query}"]
        answer = subprocess.run(ask, capture_output=True, text=True).stdout
        assert '"status":"error"' not in answer, f"{query}: {answer}"
        return '"value"' in answer

    kiln = ["env", f"KILN_TOKEN={token}", *kiln]
    compiles_and_hits(kiln, tmp_path)
    touch = [*kiln, "exec", "--in", tmp_path / "tokens", "--out", tmp_path / "out", "--", "touch", tmp_path / "out"]
    tool(*touch)
    wait_until("the targets are scraped", lambda: has_data("kiln_namespace_writes_total > 0"))
    tool(*touch)
    tool(*kiln, "compile", DEPLOY.parent / "examples/softmax.mlir", "-t", "cpu", "-o", tmp_path / "k.o")
    for panel in json.loads((DEPLOY / "monitoring/dashboard.json").read_text())["panels"]:
        for target in panel["targets"]:
            wait_until(f"{panel['title']} has data", lambda query=target["expr"]: has_data(query))

    metrics = tool("curl", "-qfsS", "--oauth2-bearer", token, f"{url}/metrics")
    subprocess.run([TOOLS / "promtool", "check", "metrics"], input=metrics, text=True, check=True)

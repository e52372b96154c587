"""The chart: Helm's own checks, a real API server's, and its config files under kilnd."""

import json
import re
import subprocess
import textwrap

import pytest
import tomllib
from harness import BINARIES, tool
from servers import (
    DEPLOY,
    TOOLS,
    compiles_and_hits,
    free_port,
    on_loopback,
    stores_over_http,
    stores_over_redis,
    succeeds,
    wait_until,
    wait_until_joined,
)

CHART = DEPLOY / "helm/kiln"
FLEET = ["--set=fleet.sharedStore=s3://bucket", "--set=fleet.nats={nats://nats}"]
OPEN = [*FLEET, "--set=access.allowUnauthenticated=true"]
GUARDED = [*FLEET, "--set=access.tokens=none", "--set=access.tlsSecret=tls"]
FULL = [*GUARDED, "--set=compile.autoscaling.enabled=true", "--set=credentials.variables.AWS_REGION=here"]
FULL += ["--set=cache.existingSecret=reader", "--set=cache.volume.emptyDir.sizeLimit=20Gi"]
TOOL_CACHES = ["--set=toolCaches.http.enabled=true", "--set=toolCaches.redis.enabled=true"]
FULL += TOOL_CACHES


def render(*values):
    return tool(TOOLS / "helm", "template", "kiln", CHART, *values)


def config_of(role, manifests):
    return textwrap.dedent(re.search(rf"  {role}\.toml: \|\n((?:    .*\n)+)", manifests)[1])


@pytest.mark.parametrize(
    ("values", "complaint"),
    [
        ([], "fleet.sharedStore"),
        (FLEET[:1], "fleet.nats"),
        (FLEET, "access.allowUnauthenticated"),
        ([*FLEET, "--set=access.tokensSecret=tokens"], "access.tlsSecret"),
        ([*OPEN, "--set=compile.replcas=3"], "replcas"),
        ([*GUARDED, "--set=podMonitor.enabled=true"], "podMonitor.tokenSecret"),
    ],
)
def test_values_that_could_not_work_are_refused(values, complaint):
    done = subprocess.run([TOOLS / "helm", "template", CHART, *values], capture_output=True, text=True)
    assert done.returncode != 0 and complaint in done.stderr, done.stderr


def test_the_chart_passes_lint_and_names_this_release():
    monitored = [*FULL, "--set=podMonitor.enabled=true", "--set=podMonitor.tokenSecret=scraper"]
    tool(TOOLS / "helm", "lint", "--strict", CHART, *monitored)
    version = tool(BINARIES / "kilnd", "--version").split()[-1]
    manifests = render(*monitored)
    assert f'image: "kiln:{version}"' in manifests and '"serverName":"kiln.default.svc"' in manifests


def test_an_api_server_takes_every_object_under_the_restricted_pod_standard(servers, tmp_path):
    etcd, peers, port = f"http://127.0.0.1:{free_port()}", f"http://127.0.0.1:{free_port()}", free_port()
    urls = [f"--listen-client-urls={etcd}", f"--advertise-client-urls={etcd}", f"--listen-peer-urls={peers}"]
    servers.start(TOOLS / "etcd", "--data-dir=etcd", *urls)
    servers.certificate()
    (tmp_path / "users").write_text("secret,admin,1,system:masters\n")
    flags = f"""--etcd-servers={etcd} --bind-address=127.0.0.1 --advertise-address=127.0.0.1 --secure-port={port}
        --endpoint-reconciler-type=none --tls-cert-file=cert --tls-private-key-file=key --token-auth-file=users
        --service-account-key-file=key --service-account-signing-key-file=key --service-account-issuer=kiln
        --service-cluster-ip-range=10.0.0.0/24"""
    api = servers.start(TOOLS / "kube-apiserver", *flags.split())
    servers.callback(api.kill)
    kubectl = [TOOLS / "kubectl", "--kubeconfig=/dev/null", f"--cache-dir={tmp_path}", "--token=secret"]
    kubectl += [f"--server=https://127.0.0.1:{port}", f"--certificate-authority={tmp_path}/cert"]
    label = ["label", "namespace", "default", "pod-security.kubernetes.io/warn=restricted"]
    wait_until("the API server answers", lambda: succeeds(*kubectl, *label))
    for values, count in [(OPEN, 7), (FULL, 10)]:
        (tmp_path / "chart.yaml").write_text(render(*values))
        strictly = ["--dry-run=server", "--validate=strict", "--warnings-as-errors"]
        assert len(tool(*kubectl, "create", *strictly, "-f", tmp_path / "chart.yaml").splitlines()) == count


def test_the_charts_config_files_make_a_fleet_that_compiles(servers, tmp_path):
    client = ["env", f"KILN_TOKEN={servers.token('compile')}", f"KILN_TLS_CA={tmp_path}/cert"]
    servers.certificate()
    fleet, manifests, nodes = servers.fleet(), render(*GUARDED), {}
    for role in ["compile", "cache"]:
        (tmp_path / f"{role}.toml").write_text(config_of(role, manifests))
        files = [f"--config={role}.toml", f"--dir={role}", "--tokens=tokens", "--tls-cert=cert", "--tls-key=key"]
        kiln, url = servers.kilnd(*files, *fleet, scheme="https://")
        nodes[role] = [*client, *kiln]
        wait_until_joined(nodes[role])
        for probe in set(re.findall(r"httpGet: \{ path: (\S+), port: http, scheme: HTTPS", manifests)):
            tool("curl", "-qfsS", "--cacert", tmp_path / "cert", url + probe)
    compiles_and_hits(nodes["cache"], tmp_path)
    assert [json.loads(tool(*kiln, "stats", "--json"))["compiles"] for kiln in nodes.values()] == [4, 0]


def test_the_ports_of_other_tools_caches_are_closed_unless_asked_for():
    assert not re.search("707[23]", render(*GUARDED))
    manifests = render(*GUARDED, "--set=toolCaches.redis.enabled=true")
    # Each of the two roles has it in its config file, its pod and its Service.
    mentions = ['cache-redis = ["https://0.0.0.0:7073"]', "containerPort: 7073", "port: 7073, targetPort: cache-redis"]
    assert [manifests.count(mention) for mention in [*mentions, "7072"]] == [2, 2, 2, 0]


@pytest.mark.parametrize("plain", ["http", "redis"])
def test_each_port_of_other_tools_caches_has_tls_unless_told_otherwise(servers, tmp_path, plain):
    token = servers.token("write:*")
    servers.certificate()
    config, ports = on_loopback(
        config_of("cache", render(*GUARDED, *TOOL_CACHES, f"--set=toolCaches.{plain}.tls=false"))
    )
    (tmp_path / "cache.toml").write_text(config)
    files = ["--config=cache.toml", "--dir=cache", "--tokens=tokens", "--tls-cert=cert", "--tls-key=key"]
    servers.kilnd(*files, *servers.fleet(), scheme="https://")
    for name, stores, port in zip(["http", "redis"], [stores_over_http, stores_over_redis], ports, strict=True):
        authority = None if name == plain else tmp_path / "cert"
        assert (stores(port, None, authority), stores(port, token, authority)) == (False, True), name


def test_any_setting_reaches_the_config_file_with_its_type():
    values = ["--set=config.tenant-size={a=1GiB,b=2GiB}", "--set=config.otlp-endpoint=http://collector:4318"]
    config = tomllib.loads(config_of("compile", render(*GUARDED, *values)))
    assert (config["tenant-size"], config["otlp-endpoint"]) == (["a=1GiB", "b=2GiB"], "http://collector:4318")

import logging
import multiprocessing
from concurrent.futures import ThreadPoolExecutor

import kiln
import pytest
from harness import ROOT, Kiln, tool

SAXPY = ROOT / "examples/saxpy.mlir"


def constant(value):
    return f"func.func @f() -> i32 {{\n  %c = arith.constant {value} : i32\n  return %c : i32\n}}\n"


@pytest.mark.parametrize("target", ["cpu", "cpu:native", "nvvm:sm_80", "rocdl:gfx942", "spirv"])
def test_the_package_and_the_command_share_their_artifacts(server, tmp_path, target):
    client = kiln.Client(server)
    first = client.compile(SAXPY, target)
    by_command = Kiln(server, tmp_path).compile(SAXPY, target, first.manifest.kind)
    assert (first.outcome, first.key, first.data) == (
        "compiled",
        by_command.manifest["key"],
        by_command.path.read_bytes(),
    )
    assert client.fetch(first.key[:12]).data == first.data
    assert client.compile(SAXPY.read_text(), target).outcome == "hit"
    assert client.stats().compiles == 1


def test_the_package_and_the_command_agree_on_which_file_a_module_came_from(server, tmp_path):
    path = tmp_path / "k.mlir"
    path.write_text(constant(1))
    kiln.Client(server).compile(path, "cpu")
    path.write_text(constant(2))
    assert "the file was edited" in tool("kiln", "--server", server, "explain", path, "-t", "cpu")


def test_checks_name_the_module_as_its_caller_does(server):
    divide = "func.func @f(%a: i32) -> i32 {\n  %q = arith.divui %a, %a : i32\n  return %q : i32\n}\n"
    for name in ["one.mlir", "other.mlir"]:
        artifact = kiln.Client(server).compile(divide, "cpu", options=kiln.Options(checks=True), name=name)
        assert f"{name}:2:8: error: `arith.divui` divides by zero".encode() in artifact.data


def test_with_no_server_named_a_daemon_is_started(tmp_path):
    assert [kiln.compile(constant(1), "cpu").outcome for _ in range(2)] == ["compiled", "hit"]
    assert (tmp_path / "own/kilnd.sock").exists()
    assert kiln.stats().hits == 1


def test_a_large_module_goes_up_and_comes_down_in_pieces(server):
    data = bytes(range(251)) * 16000
    module = f'memref.global constant @table : memref<{len(data)}xi8> = dense<"0x{data.hex()}">'
    first, second = (kiln.Client(server).compile(module, "cpu") for _ in range(2))
    assert data in first.data
    assert (second.outcome, second.data) == ("hit", first.data)


def test_each_failure_has_its_own_kind(server):
    client = kiln.Client(server)
    with pytest.raises(kiln.CompileError, match=r"k\.mlir:2:.*error") as raised:
        client.compile(constant("x"), "cpu", name="k.mlir")
    assert raised.value.diagnostics[0].line == 2
    with pytest.raises(kiln.CompileError, match=r"pass a pathlib\.Path"):
        client.compile(str(SAXPY), "cpu")
    with pytest.raises(kiln.NotFoundError):
        client.fetch("0" * 64)
    with pytest.raises(kiln.Error, match="sm_8") as raised:
        client.compile(SAXPY, "nvvm:sm_8")
    assert raised.value.fault == "request"
    with pytest.raises(kiln.Error, match="bad address"):
        kiln.Client("no port")


def test_a_server_that_is_away_gives_way_to_the_next_and_then_to_the_local_daemon(server, tmp_path, caplog):
    away = f"unix:{tmp_path}/away"
    with pytest.raises(kiln.UnavailableError, match="cannot reach"):
        kiln.Client(away, fallback=False).stats()
    kiln.Client(f"{away},{server}").compile(constant(1), "cpu")
    assert kiln.Client(server).stats().compiles == 1
    with caplog.at_level(logging.WARNING):
        outcomes = [kiln.Client(away).compile(constant(1), "cpu").outcome for _ in range(2)]
    assert outcomes == ["compiled", "hit"]
    assert caplog.text.count("using the local daemon") == 1


def test_a_call_about_one_cache_is_answered_by_no_stand_in(server, tmp_path):
    artifact = kiln.Client(server).compile(constant(1), "cpu")
    kiln.Client(server).namespace("n").put("k", {"file": b"kept"})
    alone, both = (kiln.Client(f"unix:{tmp_path}/away{rest}") for rest in ("", f",{server}"))
    for client in (alone, both):
        for call, arguments in [(client.stats, []), (client.namespace("n").remove, ["k"]), (client.fetch, ["ab"])]:
            with pytest.raises(kiln.UnavailableError, match="cannot reach"):
                call(*arguments)
    assert not (tmp_path / "own").exists()
    assert both.namespace("n").get("k") == {"file": b"kept"}

    assert both.fetch(artifact.key).data == artifact.data
    for client in (alone, both):
        with pytest.raises(kiln.UnavailableError, match=r"cannot reach .* no artifact has the key"):
            client.fetch("0" * 64)


def data_of(server, value):
    return kiln.Client(server, fallback=False).compile(constant(value), "cpu").data


@pytest.mark.filterwarnings("ignore:.*fork")
def test_threads_and_children_forked_among_them_all_get_their_own_answers(server):
    expected = [data_of(server, value) for value in range(4)]
    with ThreadPoolExecutor(8) as threads:
        by_threads = threads.map(data_of, [server] * 400, [0, 1, 2, 3] * 100)
        with multiprocessing.get_context("fork").Pool(4, maxtasksperchild=1) as children:
            by_children = children.starmap_async(data_of, [(server, value % 4) for value in range(24)], 1).get(120)
        assert list(by_threads) == expected * 100
    assert by_children == expected * 6
    assert len(set(expected)) == 4

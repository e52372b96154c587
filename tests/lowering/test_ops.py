"""Each op that the worker's MLIR knows is lowered, or docs/ops.md says why not.

A file of ops/ holds several cases, with `-----` comments between them. Each must compile, without its marked lines.

    // targets: TARGET...   `cpu` unless it says so; `all` is one of each family
    // flags: FLAGS         for `kiln compile`
    ... // refused          with this line, the case must be refused there, on its first target

A case with `expect:` comments is run by test_tosa.py, and is not compiled again here.
"""

import re
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import pytest
from harness import BINARIES, ROOT, tool

FAMILIES = ["cpu", "nvvm:sm_80", "rocdl:gfx942", "spirv,+Int64"]
MARK = "// refused"
SEPARATOR = "// -----\n"
FILES = sorted(ROOT.glob("tests/lowering/ops/*.mlir"))

# For the dialects that go to upstream's writers as they are: what declares their ops, and the tables of those writers.
TABLES = {
    "LLVMIR/LLVMOps.h.inc": "LLVMIR/LLVMConversions.inc",
    "LLVMIR/LLVMIntrinsicOps.h.inc": "LLVMIR/LLVMIntrinsicConversions.inc",
    "LLVMIR/NVVMOps.h.inc": "LLVMIR/NVVMConversions.inc",
    "LLVMIR/ROCDLOps.h.inc": "LLVMIR/ROCDLConversions.inc",
    "SPIRV/IR/SPIRVOps.h.inc": "SPIRV/IR/SPIRVSerialization.inc",
}


@dataclass
class Case:
    name: str
    text: str

    @property
    def targets(self):
        named = re.search(r"^// targets: (.*)", self.text, re.MULTILINE)
        return ["cpu"] if not named else FAMILIES if named[1] == "all" else named[1].split()

    @property
    def flags(self):
        named = re.search(r"^// flags: (.*)", self.text, re.MULTILINE)
        return ["-O0", *(named[1].split() if named else [])]

    @property
    def marked(self):
        return {number: line for number, line in enumerate(self.text.splitlines(), 1) if line.endswith(MARK)}

    def source(self, kept=None):
        """With no marked line but that of this number."""
        lines = enumerate(self.text.splitlines(), 1)
        return "".join("\n" if line.endswith(MARK) and number != kept else f"{line}\n" for number, line in lines)


CASES = [
    Case(f"{file.stem}-{number}", text)
    for file in FILES
    for number, text in enumerate(file.read_text().split(SEPARATOR), 1)
]
COMPILED = [case for case in CASES if "// expect:" not in case.text]


@cache
def registry():
    return set(tool(BINARIES / "kiln-worker", "ops").split())


def named_in(text):
    """The ops that it names in full. A type or an attribute may have the name of an op."""
    return set(re.findall(r"(?<![!#\w.])\w+\.[\w.]+", text)) & registry()


def dialect(op):
    return op.partition(".")[0]


@cache
def documented(heading):
    """The names in the first column of the table under this heading of docs/ops.md."""
    section = (ROOT / "docs/ops.md").read_text().split(f"\n## {heading}\n")[1].split("\n## ")[0]
    rows = [line.split("|")[1:3] for line in section.splitlines() if line.startswith("| `")]
    assert all(reason.strip() for _, reason in rows)
    return {name for names, _ in rows for name in re.findall(r"`(.*?)`", names)}


def is_documented(op):
    return op in documented("Ops that are refused") or dialect(op) in documented("Dialects that are refused")


@cache
def in_tables():
    """The ops for which upstream's writers have generated code, and those that write their own PTX."""
    folder, ops = Path(tool("llvm-config-22", "--includedir").strip()) / "mlir/Dialect", set()
    declaration = re.compile(r'^class (\w+) : public ::mlir::Op<(.*)(?s:.*?)StringLiteral\("(.*?)"', re.MULTILINE)
    for header, table in TABLES.items():
        written = set(re.findall(r"if \((?:auto op = dyn_cast|isa)<[\w:]*::(\w+)>", (folder / table).read_text()))
        for name, traits, op in declaration.findall((folder / header).read_text()):
            if name in written or "BasicPtxBuilderInterface" in traits:
                ops.add(op)
    return ops


def spelt_out(folder, texts, *flags):
    """The ops that stock MLIR finds in these modules."""
    (folder / "cases.mlir").write_text(SEPARATOR.join(texts))
    always = ["--split-input-file", "--allow-unregistered-dialect", "--mlir-print-op-generic"]
    generic = tool("mlir-opt-22", *always, *flags, folder / "cases.mlir")
    return set(re.findall(r'"(\w+\.[\w.]+)"\(', generic))


def test_each_op_has_a_sample_or_a_documented_refusal(tmp_path):
    # kiln verifies what it lowers. A marked line is verified here, or it might be refused for a mistake.
    unverified = ["--mlir-very-unsafe-disable-verifier-on-parsing", "--verify-each=0"]
    lowered = spelt_out(tmp_path, [case.source() for case in CASES], *unverified)
    refused = spelt_out(tmp_path, [case.text for case in CASES if case.marked]) - lowered - in_tables()
    assert {op for op in registry() - lowered - in_tables() if not is_documented(op)} == set()
    assert {op for op in lowered if is_documented(op)} == set()
    whole = documented("Dialects that are refused")
    assert documented("Ops that are refused") == {op for op in refused if dialect(op) not in whole}
    assert whole <= set(map(dialect, refused))
    assert documented("Dialects that are lowered") == set(map(dialect, registry())) - whole


@pytest.mark.parametrize("case", COMPILED, ids=lambda case: case.name)
def test_sample_uses_what_it_computes(case):
    """An op whose result is not used would be dropped, and not lowered."""
    results = re.findall(r"%\w+", " ".join(re.findall(r"^ *(%[%\w:, ]+) = ", case.source(), re.MULTILINE)))
    assert [name for name in results if len(re.findall(rf"{name}\b", case.text)) < 2 * results.count(name)] == []


@pytest.mark.parametrize(
    "case, target",
    [pytest.param(case, target, id=f"{case.name}-{target}") for case in COMPILED for target in case.targets],
)
def test_sample_is_lowered(kiln, case, target):
    source, output = kiln.folder / "input.mlir", kiln.folder / "output"
    source.write_text(case.source())
    kiln("compile", source, "-t", target, "-o", output, *case.flags)
    assert output.stat().st_size


@pytest.mark.parametrize(
    "case, line", [pytest.param(case, line, id=f"{case.name}-{line}") for case in CASES for line in case.marked]
)
def test_refusal_names_its_op_and_line(kiln, case, line):
    source = kiln.folder / "input.mlir"
    source.write_text(case.source(line))
    message = kiln.refusal(source, case.targets[0], *case.flags).splitlines()[0]
    assert re.match(rf".*input.mlir:{line}:\d+: error: ", message)
    assert named_in(message) & named_in(case.marked[line])

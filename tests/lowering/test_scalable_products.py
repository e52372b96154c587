"""A product of sign-extended bits is -1 if all are set and their number is odd, which may depend on the machine."""

import pytest
from harness import tool

PROGRAM = """
    @set = global i8 1
    define void @_start() {
      %byte = load volatile i8, ptr @set
      %bit = trunc i8 %byte to i1
      %first = insertelement <vscale x 1 x i1> poison, i1 %bit, i64 0
      %bits = shufflevector <vscale x 1 x i1> %first, <vscale x 1 x i1> poison, <vscale x 1 x i32> zeroinitializer
      %product = call i8 @product(<vscale x 1 x i1> %bits)
      %wrong = icmp ne i8 %product, EXPECTED
      %status = zext i1 %wrong to i64
      call void asm sideeffect "svc 0", "{x8},{x0}"(i64 93, i64 %status)
      unreachable
    }
    define i8 @product(<vscale x 1 x i1> %bits) noinline {
      %lanes = sext <vscale x 1 x i1> %bits to <vscale x 1 x i8>
      %product = call i8 @llvm.vector.reduce.mul(<vscale x 1 x i8> %lanes)
      ret i8 %product
    }"""


@pytest.mark.parametrize("lanes", [1, 2])
def test_the_sign_follows_the_number_of_lanes(kiln, lanes):
    source, program = kiln.folder / "input", kiln.folder / "program"
    source.write_text(PROGRAM.replace("EXPECTED", str((-1) ** lanes)))
    artifact = kiln.compile(source, "cpu:neoverse-v2,triple=aarch64-linux-gnu", "obj")
    tool("ld.lld-22", artifact.path, "-o", program)
    # The program compares, and any status but 0 fails the test.
    assert tool("qemu-aarch64", "-cpu", f"max,sve-default-vector-length={16 * lanes}", program) == ""

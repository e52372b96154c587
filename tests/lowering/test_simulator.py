"""The simulator itself, on LLVM IR whose results follow from the PTX ISA and AMD's ISA guides."""

import numpy as np
import pytest
import simulator

NVIDIA, WAVE64, WAVE32 = simulator.TARGETS
HALVES = "rocdl:gfx1100,+wavefrontsize64"

GLOBALS = r"""
    @static = internal addrspace(3) global [8 x i32] undef
    @empty = internal addrspace(3) global [0 x i32] undef
    @dynamic = external addrspace(3) global [0 x i32]
    @also_dynamic = external addrspace(3) global [0 x i8]
    @format = internal constant [13 x i8] c"%d %.1f %ld\0A\00"
    declare i32 @vprintf(ptr, ptr)
    declare void @__assertfail(ptr, ptr, i32, ptr, i64)
    declare ptr @malloc(i64)
    declare void @free(ptr)
"""


def run(kiln, target, threads, body, *flags, rest=""):
    """Each thread's `%r`, and what is printed. `%t` is its number, `%v` is 100 more, and `%odd` its lowest bit."""
    convention, thread = (
        ("ptx", "nvvm.read.ptx.sreg.tid.x") if target.startswith("nvvm") else ("amdgpu", "amdgcn.workitem.id.x")
    )
    source = kiln.folder / "kernel.ll"
    source.write_text(f"""{GLOBALS}
        define {convention}_kernel void @kernel(ptr addrspace(1) %out) {{
        entry:
          %t = call i32 @llvm.{thread}()
          %v = add i32 %t, 100
          %odd = trunc i32 %t to i1
          {body}
          %slot = getelementptr i32, ptr addrspace(1) %out, i32 %t
          store i32 %r, ptr addrspace(1) %slot
          ret void
        }}
        {rest}""")
    flags += ("--workgroup-memory=32",) * ("dynamic" in body or "@empty" in body)
    artifact = kiln.compile(source, target, "llvm", "-O0")
    how = ["--manifest", kiln.folder / "manifest.json", f"--workgroup-size={threads}", *flags]
    (out,), printed = simulator.launch_and_read(kiln, artifact.path, [np.zeros(threads, np.uint32)], *how)
    return out.tolist(), printed


def nvvm(name, *words):
    return f"%r = call i32 @llvm.nvvm.{name}({', '.join(f'i32 {word}' for word in words)})"


def amdgcn(name, *words):
    return nvvm(name, *words).replace("nvvm", "amdgcn")


def dpp(control, rows=15, banks=15, bound="false"):
    return amdgcn("update.dpp", 7, "%v", control, rows, banks)[:-1] + f", i1 {bound})"


def branch(condition, then, otherwise="%r = add i32 0, 0"):
    return f"""br i1 {condition}, label %then, label %else
        then: {then.replace("%r", "%r1")}
          br label %joined
        else: {otherwise.replace("%r", "%r2")}
          br label %joined
        joined: %r = phi i32 [%r1, %then], [%r2, %else]"""


def bpermute(lane):
    return f"%lane = {lane} \n %address = shl i32 %lane, 2 \n" + amdgcn("ds.bpermute", "%address", "%v")


ODD, EVEN = 0xAAAAAAAA, 0x55555555
BALLOT = "%r = call i32 @llvm.amdgcn.ballot.i32(i1 true)"
BARRIER = "call void @llvm.nvvm.barrier.cta.sync.aligned.all(i32 0) \n %r = add i32 0, 0"

# Thread t goes round t % 4 + 1 times, and odd threads skip the ballot on their first trip. Each adds up how many lanes
# it saw: 16 on the first trip, then 24, 16 and 8.
LOOP = """%last = and i32 %t, 3
      br label %head
    head: %trip = phi i32 [0, %entry], [1, %skip], [%next, %vote]
      %sum = phi i32 [0, %entry], [0, %skip], [%r, %vote]
      %first = icmp eq i32 %trip, 0
      %skips = and i1 %first, %odd
      br i1 %skips, label %skip, label %vote
    skip: br label %head
    vote: %lanes = call i32 @llvm.amdgcn.ballot.i32(i1 true)
      %count = call i32 @llvm.ctpop.i32(i32 %lanes)
      %r = add i32 %sum, %count
      %next = add i32 %trip, 1
      %more = icmp ult i32 %trip, %last
      br i1 %more, label %head, label %done
    done:"""

# The target, how many threads, the code, and thread t's result.
RESULTS = {
    "up in segments": (NVIDIA, 32, nvvm("shfl.sync.up.i32", -1, "%v", 2, 0x1800), lambda t: 100 + t - 2 * (t % 8 > 1)),
    "down to a clamp": (NVIDIA, 32, nvvm("shfl.sync.down.i32", -1, "%v", 3, 15), lambda t: 100 + t + 3 * (t < 13)),
    "butterfly reads only earlier segments": (
        NVIDIA,
        32,
        nvvm("shfl.sync.bfly.i32", -1, "%v", 16, 0x101F),
        lambda t: 100 + t % 16,
    ),
    "index in segments": (NVIDIA, 64, nvvm("shfl.sync.idx.i32", -1, "%v", 21, 0x101F), lambda t: 105 + t // 16 * 16),
    "shuffle's predicate": (
        NVIDIA,
        32,
        """%both = call {i32, i1} @llvm.nvvm.shfl.sync.up.i32p(i32 -1, i32 %v, i32 5, i32 0)
           %valid = extractvalue {i32, i1} %both, 1
           %r = zext i1 %valid to i32""",
        lambda t: t >= 5,
    ),
    "one mask in two places": (
        NVIDIA,
        32,
        branch("%odd", *[nvvm("shfl.sync.bfly.i32", -1, "%v", 1, 31)] * 2),
        lambda t: 100 + (t ^ 1),
    ),
    "ballot in a short warp": (
        NVIDIA,
        36,
        "%r = call i32 @llvm.nvvm.vote.ballot.sync(i32 -1, i1 %odd)",
        lambda t: ODD if t < 32 else 0b1010,
    ),
    "activemask": (NVIDIA, 32, branch("%odd", *[nvvm("activemask")] * 2), lambda t: ODD if t % 2 else EVEN),
    "redux": (NVIDIA, 32, branch("%odd", nvvm("redux.sync.add", "%t", ODD)), lambda t: 256 * (t % 2)),
    "match": (NVIDIA, 8, "%q = lshr i32 %t, 2\n" + nvvm("match.any.sync.i32", 255, "%q"), lambda t: 15 << (t & 4)),
    "barrier's count": (
        NVIDIA,
        70,
        "%r = call i32 @llvm.nvvm.barrier.cta.red.popc.aligned.all(i32 0, i1 %odd)",
        lambda t: 35,
    ),
    "rounding down": (
        NVIDIA,
        1,
        "%f = call float @llvm.nvvm.div.rm.f(float 1.0, float 3.0) \n %r = bitcast float %f to i32",
        lambda t: 0x3EAAAAAA,
    ),
    "conversion saturates": (NVIDIA, 1, "%r = call i32 @llvm.nvvm.f2i.rz(float 1.0e10)", lambda t: 2**31 - 1),
    "two small floats, the first above, saturate": (
        "nvvm:sm_90",
        1,
        "%h = call i16 @llvm.nvvm.ff.to.e4m3x2.rn(float -1.0e3, float 1.0625) \n %r = zext i16 %h to i32",
        lambda t: 0xFE38,
    ),
    "two small floats become halves": (
        "nvvm:sm_100a",
        1,
        "%h = call <2 x half> @llvm.nvvm.e2m1x2.to.f16x2.rn(i16 u0xF1) \n %r = bitcast <2 x half> %h to i32",
        lambda t: 0xC600_3800,
    ),
    "two small floats, the first below, replace one half": (
        WAVE64,
        1,
        "%r = call i32 @llvm.amdgcn.cvt.pk.fp8.f32(float 1.0, float -240.0, i32 u0x12345678, i1 true)",
        lambda t: 0xFF40_5678,
    ),
    "carries": (
        NVIDIA,
        2,
        """%both = call {i32, i32} asm "mad.lo.cc.u32 $0, $2, $2, $3; madc.hi.u32 $1, $2, $2, 0;", "=r,=r,r,r"
             (i32 -1, i32 -1)
           %r = extractvalue {i32, i32} %both, 1""",
        lambda t: 0xFFFFFFFF,
    ),
    "shared memory starts as garbage": (NVIDIA, 1, "%r = load i32, ptr addrspace(3) @static", lambda t: 0x5A5A5A5A),
    "dynamic arrays are one": (
        WAVE32,
        1,
        """store i32 1, ptr addrspace(3) @dynamic
           store i32 2, ptr addrspace(3) @also_dynamic
           store i32 3, ptr addrspace(3) @static
           %r = load i32, ptr addrspace(3) @dynamic""",
        lambda t: 2,
    ),
    "a private pointer fits in a word": (
        WAVE64,
        3,
        """%cell = alloca i32, addrspace(5)
           %pointer = alloca i32, addrspace(5)
           store ptr addrspace(5) %cell, ptr addrspace(5) %pointer
           %word = load i32, ptr addrspace(5) %pointer
           %same = inttoptr i32 %word to ptr addrspace(5)
           %flat = addrspacecast ptr addrspace(5) %same to ptr
           store i32 %v, ptr %flat
           call void @llvm.amdgcn.s.barrier()
           %r = load i32, ptr addrspace(5) %cell""",
        lambda t: 100 + t,
    ),
    "heap": (
        NVIDIA,
        2,
        "%p = call ptr @malloc(i64 4) \n store i32 %v, ptr %p \n %r = load i32, ptr %p \n call void @free(ptr %p)",
        lambda t: 100 + t,
    ),
    "a spinning thread lets others run": (
        NVIDIA,
        40,
        """%r = atomicrmw add ptr addrspace(1) %out, i32 0 monotonic
           %arrived = getelementptr i32, ptr addrspace(1) %out, i32 39
           %is_last = icmp eq i32 %t, 39
           br i1 %is_last, label %last, label %spin
         last: store atomic i32 1, ptr addrspace(1) %arrived release, align 4
           ret void
         spin: %seen = load atomic i32, ptr addrspace(1) %arrived acquire, align 4
           %stop = trunc i32 %seen to i1
           br i1 %stop, label %done, label %spin
         done:""",
        lambda t: t == 39,
    ),
    "bpermute wraps": (WAVE64, 64, bpermute("add i32 %t, 33"), lambda t: 100 + (t + 33) % 64),
    "bpermute stays in its half": (HALVES, 64, bpermute("xor i32 %t, 33"), lambda t: 100 + (t ^ 1)),
    "bpermute reads 0 from an inactive lane": (
        WAVE32,
        32,
        branch("%odd", bpermute("lshr i32 %t, 1")),
        lambda t: (100 + t // 2) * (t % 4 == 3),
    ),
    "permute": (
        WAVE32,
        32,
        "%a = shl i32 %t, 3\n" + amdgcn("ds.permute", "%a", "%v"),
        lambda t: ~t % 2 * (116 + t // 2),
    ),
    "swizzle": (WAVE64, 64, amdgcn("ds.swizzle", "%v", 0x101F), lambda t: 100 + (t ^ 4)),
    "mbcnt": (WAVE64, 64, amdgcn("mbcnt.hi", -1, "%v"), lambda t: 100 + t + max(t - 32, 0)),
    "readlane": (WAVE64, 128, amdgcn("readlane", "%v", 40), lambda t: 140 + t // 64 * 64),
    "readfirstlane": (WAVE32, 64, branch("%odd", amdgcn("readfirstlane", "%v")), lambda t: t % 2 * (101 + (t & 32))),
    "wave.reduce": (WAVE64, 70, amdgcn("wave.reduce.umax", "%v", 0), lambda t: 163 if t < 64 else 169),
    "quad_perm": (WAVE64, 64, dpp(0b00_01_10_11), lambda t: 100 + (t ^ 3)),
    "row_shr keeps the old value": (WAVE64, 64, dpp(0x112), lambda t: 98 + t if t % 16 > 1 else 7),
    "row_shl with bound_ctrl": (WAVE32, 32, dpp(0x101, bound="true"), lambda t: 101 + t if t % 16 < 15 else 0),
    "row_bcast15": (WAVE64, 64, dpp(0x142, rows=0b1010), lambda t: 99 + t // 16 * 16 if t & 16 else 7),
    "permlanex16": (
        WAVE32,
        32,
        amdgcn("permlanex16", 7, "%v", 0x76543210, 0xFEDCBA98)[:-1] + ", i1 false, i1 false)",
        lambda t: 100 + (t ^ 16),
    ),
    "permlane64": (HALVES, 64, amdgcn("permlane64", "%v"), lambda t: 100 + (t ^ 32)),
    "lanes part at a branch": (WAVE32, 32, branch("%odd", BALLOT, BALLOT), lambda t: ODD if t % 2 else EVEN),
    "lanes join after a branch": (WAVE32, 32, branch("%odd", BALLOT).replace("%r", "%x") + "\n" + BALLOT, lambda t: -1),
    "lanes keep in step in a loop": (WAVE32, 32, LOOP, lambda t: [16, 24, 56, 48][t % 4]),
}


@pytest.mark.parametrize("name", RESULTS)
def test_instruction_does_what_its_isa_says(kiln, name):
    target, threads, body, expected = RESULTS[name]
    assert run(kiln, target, threads, body)[0] == [expected(t) % 2**32 for t in range(threads)]


def test_the_hosts_code_generator_does_not_lose_the_sign_of_a_bfloat(kiln):
    sign = "%less = sub i32 %t, 2 \n %wide = sitofp i32 %less to float \n %sign = fptrunc float %wide to bfloat \n"
    signed = """%signed = call bfloat @llvm.copysign.bf16(bfloat 0xR40E0, bfloat %sign)
        %bits = bitcast bfloat %signed to i16
        %r = zext i16 %bits to i32"""
    assert run(kiln, WAVE64, 4, sign + branch("%odd", signed, "%r = add i32 0, 0"))[0] == [0, 0xC0E0, 0, 0x40E0]


def test_lanes_in_one_function_from_two_calls_are_apart(kiln):
    function = f"define internal i32 @lanes() convergent noinline {{ {BALLOT} \n ret i32 %r }}"
    body = branch("%odd", *["%r = call i32 @lanes()"] * 2)
    assert run(kiln, WAVE32, 32, body, rest=function)[0] == [EVEN, ODD] * 16


@pytest.mark.parametrize("version", [500, 600])
def test_amd_kernel_finds_its_sizes_where_the_runtime_puts_them(kiln, version):
    flag = f'!llvm.module.flags = !{{!0}} \n !0 = !{{i32 1, !"amdhsa_code_object_version", i32 {version}}}'
    body = """%hidden = call ptr addrspace(4) @llvm.amdgcn.implicitarg.ptr()
        %packet = call ptr addrspace(4) @llvm.amdgcn.dispatch.ptr()
        %sizes = getelementptr i8, ptr addrspace(4) %packet, i32 4
        %base = select i1 %odd, ptr addrspace(4) %sizes, ptr addrspace(4) %hidden
        %word = lshr i32 %t, 1
        %at = getelementptr i32, ptr addrspace(4) %base, i32 %word
        %r = load i32, ptr addrspace(4) %at"""
    words = run(kiln, WAVE64, 10, body, "--grid=3,5,2", rest=flag)[0]
    assert words[0::2] == [3, 5, 2, 10 | 1 << 16, 1]
    assert [words[1], words[3] & 0xFFFF, *words[5::2]] == [10 | 1 << 16, 1, 30, 5, 2]


def test_vprintf_reads_each_argument_at_its_own_alignment(kiln):
    body = """%buffer = alloca {i32, double, i64}
        store {i32, double, i64} {i32 -4, double 2.5, i64 5000000000}, ptr %buffer
        %r = call i32 @vprintf(ptr @format, ptr %buffer)"""
    assert run(kiln, NVIDIA, 1, body) == ([3], "-4 2.5 5000000000\n")


def element(array):
    return f"%at = getelementptr i32, ptr addrspace(3) {array}, i32 %t \n %r = load i32, ptr addrspace(3) %at"


# The target, how many threads, the code, and what the simulator must say.
FAULTS = {
    "lane outside the mask": (
        NVIDIA,
        32,
        branch("%odd", nvvm("shfl.sync.bfly.i32", ODD, "%v", 1, 31)),
        "lane 1 reads lane 0, which takes no part",
    ),
    "lane beyond a short warp": (NVIDIA, 20, nvvm("shfl.sync.down.i32", -1, "%v", 1, 31), "lane 19 reads lane 20"),
    "own lane left out": (NVIDIA, 32, nvvm("redux.sync.or", "%v", 0xFFFF), "lane 16 is missing from its own mask"),
    "lanes that never come": (
        NVIDIA,
        32,
        branch("%odd", nvvm("redux.sync.or", "%v", -1), BARRIER),
        "names live lanes that never arrive: 0x55555555",
    ),
    "masks that differ": (
        NVIDIA,
        2,
        "%mask = select i1 %odd, i32 3, i32 7 \n" + nvvm("redux.sync.or", "%v", "%mask"),
        "never arrive",
    ),
    "two places before Volta": (
        "nvvm:sm_60",
        32,
        branch("%odd", *[nvvm("shfl.sync.bfly.i32", -1, "%v", 1, 31)] * 2),
        "never arrive",
    ),
    "inactive lane": (WAVE64, 64, branch("%odd", amdgcn("readlane", "%v", 2)), "reads lane 2, which takes no part"),
    "lane that varies": (WAVE64, 64, amdgcn("readlane", "%v", "%t"), "differs in lane 1"),
    "barrier that some skip": (NVIDIA, 2, branch("%odd", BARRIER), "divergent barrier: thread 0 has exited"),
    "two barriers": (NVIDIA, 2, branch("%odd", BARRIER, BARRIER), "divergent barrier: thread 1 waits at another"),
    "past static memory": (WAVE64, 9, element("@static"), "4 bytes at offset 32 of @static, which has 32"),
    "past dynamic memory": (NVIDIA, 9, element("@dynamic"), "offset 32 of dynamic shared memory, which has 32"),
    "an empty array is not dynamic": (NVIDIA, 1, element("@empty"), "offset 0 of @empty, which has 0"),
    "past it by a generic pointer": (
        NVIDIA,
        1,
        "%r = load i32, ptr getelementptr (i8, ptr addrspacecast (ptr addrspace(3) @static to ptr), i32 -4)",
        "offset -4 of @static",
    ),
    "misaligned vector": (
        NVIDIA,
        2,
        """%at = getelementptr i32, ptr addrspace(1) %out, i32 %t
           %pair = load <2 x i32>, ptr addrspace(1) %at
           %r = extractelement <2 x i32> %pair, i32 0""",
        "thread 1 .* not aligned to 8",
    ),
    "false range": (
        WAVE64,
        64,
        amdgcn("mbcnt.lo", -1, 0).replace("call", "call range(i32 0, 32)"),
        "thread 32 .* outside the range",
    ),
    "trap": (WAVE32, 2, branch("%odd", "call void @llvm.trap() \n %r = add i32 0, 0"), "thread 1 .* reached a trap"),
    "assertion": (
        NVIDIA,
        1,
        "call void @__assertfail(ptr @format, ptr null, i32 0, ptr null, i64 1) \n %r = add i32 0, 0",
        "assertion failed: %d",
    ),
    "unknown intrinsic": (NVIDIA, 1, nvvm("read.ptx.sreg.smid"), "unknown intrinsic .*sreg.smid"),
    "unknown assembly": (NVIDIA, 1, '%r = call i32 asm "mov.u32 $0, %clock;", "=r"()', "unknown inline assembly: mov"),
}


@pytest.mark.parametrize("name", FAULTS)
def test_what_is_undefined_or_unknown_fails(kiln, name):
    target, threads, body, message = FAULTS[name]
    with pytest.raises(AssertionError, match=f"simulator: .*{message}"):
        run(kiln, target, threads, body)

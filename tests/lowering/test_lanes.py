"""Exchanges between lanes that only some reach, on each chip whose lanes reach each other differently."""

import numpy as np
import pytest
import simulator

LANES = {
    "nvvm:sm_80": 32,
    "nvvm:sm_90 -O0 --index-bits=32": 32,
    "rocdl:gfx700": 64,
    "rocdl:gfx942": 64,
    "rocdl:gfx1100": 32,
    "rocdl:gfx1100,+wavefrontsize64": 64,
}
THREADS = 107

KERNEL = """gpu.module @m {{
    gpu.func @k(%values: memref<?xi32>, %keys: memref<?xindex>, %out: memref<?x4x8xi32>) kernel {{
        %c0 = arith.constant 0 : index
        %c1 = arith.constant 1 : index
        %c2 = arith.constant 2 : index
        %i = gpu.thread_id x
        %key = memref.load %keys[%i] : memref<?xindex>
        %odd = arith.index_cast %key : index to i1
        {flow}
        gpu.return
    }}
    func.func private @exchange(%values: memref<?xi32>, %out: memref<?x4x8xi32>, %place: index) {{
        %i = gpu.thread_id x
        %c0 = arith.constant 0 : index
        %offset = arith.constant 19 : i32
        %none = arith.constant -1 : i32
        %lanes = gpu.subgroup_size : index
        %width = arith.index_cast %lanes : index to i32
        %value = memref.load %values[%i] : memref<?xi32>
        %sum = gpu.subgroup_reduce add %value : (i32) -> i32
        %most = gpu.subgroup_reduce maxsi %value cluster(size = 4, stride = 2) : (i32) -> i32
        %other, %valid = gpu.shuffle down %value, %offset, %width : i32
        %read = arith.select %valid, %other, %none : i32
        %next, %is_there = gpu.rotate %value, 5, 16 : i32
        %rotated = arith.select %is_there, %next, %none : i32
        %first = gpu.subgroup_broadcast %value, first_active_lane : i32
        %id = gpu.lane_id
        %lane = arith.index_cast %id : index to i32
        %last_lane = gpu.subgroup_reduce maxsi %lane : (i32) -> i32
        %last = gpu.subgroup_broadcast %value, specific_lane %last_lane : i32
        %all = vector.from_elements %sum, %most, %read, %width, %rotated, %first, %last, %lane : vector<8xi32>
        vector.store %all, %out[%i, %place, %c0] : memref<?x4x8xi32>, vector<8xi32>
        return
    }}
}}"""


def at(place):
    return f"func.call @exchange(%values, %out, %{place}) : (memref<?xi32>, memref<?x4x8xi32>, index) -> ()"


# Control flow on a key from 0 to 3, and the places that a thread with that key reaches.
FLOWS = {
    "if": (f"scf.if %odd {{ {at('c0')} }} else {{ {at('c1')} }}\n{at('c2')}", lambda key: [1 - key % 2, 2]),
    "for": (f"scf.for %n = %c0 to %key step %c1 {{ {at('n')} }}", range),
    "for in if": (
        f"scf.if %odd {{ scf.for %n = %c0 to %key step %c2 {{ {at('n')} }} }}",
        lambda key: range(0, key * (key % 2), 2),
    ),
    "while": (
        f"""scf.while (%n = %c0) : (index) -> index {{
            {at("n")}
            %goes_on = arith.cmpi ult, %n, %key : index
            scf.condition(%goes_on) %n : index
        }} do {{
        ^trip(%n: index):
            %next = arith.addi %n, %c1 : index
            scf.yield %next : index
        }}""",
        lambda key: range(key + 1),
    ),
    "switch": (
        f"""scf.index_switch %key
        case 3 {{ {at("c0")}\nscf.yield }}
        case 1 {{ {at("c1")}\nscf.yield }}
        default {{ {at("c2")} }}""",
        lambda key: [{3: 0, 1: 1}.get(key, 2)],
    ),
    "early return": (
        f"""cf.cond_br %odd, ^leave, ^head(%c0 : index)
        ^leave:
            gpu.return
        ^head(%n: index):
            {at("n")}
            %next = arith.addi %n, %c1 : index
            %goes_on = arith.cmpi ult, %n, %key : index
            cf.cond_br %goes_on, ^head(%next : index), ^end
        ^end:""",
        lambda key: [] if key % 2 else range(key + 1),
    ),
}


def expected(values, places, lanes):
    out = np.zeros((THREADS, 4, 8), np.int32)
    for thread, own in enumerate(places):
        for place in own:
            together = [n for n in range(THREADS) if n // lanes == thread // lanes and place in places[n]]
            cluster = [n for n in together if n // 8 == thread // 8 and n % 2 == thread % 2]
            read = values[thread + 19] if thread + 19 in together else -1
            ahead = thread // 16 * 16 + (thread + 5) % 16
            out[thread, place, :4] = values[together].sum(), values[cluster].max(), read, lanes
            out[thread, place, 4] = values[ahead] if ahead in together else -1
            out[thread, place, 5:] = values[together[0]], values[together[-1]], thread % lanes
    return out


@pytest.mark.parametrize("flow", FLOWS)
@pytest.mark.parametrize("target", LANES)
def test_only_the_lanes_that_reach_an_op_together_take_part(kiln, target, flow):
    text, places = FLOWS[flow]
    source = kiln.folder / "lanes.mlir"
    source.write_text(KERNEL.format(flow=text))
    random = np.random.default_rng(1)
    values, keys = random.integers(-(10**6), 10**6, THREADS, np.int32), random.integers(0, 4, THREADS)
    arguments = [values, keys, np.zeros((THREADS, 4, 8), np.int32)]
    after = simulator.launch(kiln, source, arguments, "-t", *target.split(), f"--workgroup-size={THREADS}")
    np.testing.assert_array_equal(after[2], expected(values, [list(places(key)) for key in keys], LANES[target]))


def test_a_width_past_the_subgroup_traps_where_it_cannot_go_through_memory(kiln):
    source = kiln.folder / "wide.mlir"
    source.write_text("""gpu.module @m { gpu.func @k(%a: memref<64xi32>, %width: i32) kernel {
        %i = gpu.thread_id x
        %one = arith.constant 1 : i32
        %value = memref.load %a[%i] : memref<64xi32>
        %takes_part = arith.cmpi sge, %value, %one : i32
        scf.if %takes_part {
            %other, %valid = gpu.shuffle xor %value, %one, %width : i32
            memref.store %other, %a[%i] : memref<64xi32>
        }
        gpu.return
    } }""")
    values, how = np.arange(1, 65, dtype=np.int32), ["-t", "nvvm:sm_80", "--workgroup-size=64"]
    assert simulator.launch(kiln, source, [values, 32], *how)[0].tolist() == values[np.arange(64) ^ 1].tolist()
    with pytest.raises(AssertionError, match="trap"):
        simulator.launch(kiln, source, [values, 64], *how)

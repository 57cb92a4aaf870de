"""The CPU kernel on instruction sets other than this machine's, each in a process of its own."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from gpuknn.search.engines.cpu.isa import ISA, instruction_set
from gpuknn.search.engines.cpu.native.target import TARGET, Target, with_dot_products

on_x86 = pytest.mark.skipif(not TARGET.is_x86, reason="needs x86")

AVX2 = "+avx,+avx2,+fma,+bmi,+bmi2"
AVX512 = AVX2 + ",+avx512f,+avx512bw,+avx512dq,+avx512vl"

SEARCH = """
import gpuknn
from gpuknn.search.engines.cpu.packing.prepare import INTEGERS
from tests.support.search_cases import check_case
gpuknn.set_config(engine="tuned", device="cpu")
for seed in range(150):
    check_case(seed)
print([encoding.name for encoding in INTEGERS])
"""

# vpdpbusd as its manual defines it, so that 16 lanes and four-byte products run on any CPU.
EMULATE_VNNI = """
from gpuknn.search.engines.cpu import isa
isa.ISA = isa.InstructionSet("emulated", 16, int8_quads="x86")
from llvmlite import ir
from gpuknn.search.engines.cpu.kernels.llvm import emit
from gpuknn.search.engines.cpu.kernels.search import tiles

def add_quads(builder, total, query, rows):
    narrow, wide = ir.VectorType(emit.I8, 64), ir.VectorType(emit.I32, 64)
    unsigned = builder.zext(builder.bitcast(query, narrow), wide)
    products = builder.mul(unsigned, builder.sext(builder.bitcast(rows, narrow), wide))
    for byte in range(4):
        total = builder.add(total, emit.shuffled(builder, products, range(byte, 64, 4)))
    return total

tiles.add_quads = add_quads
from gpuknn.search.engines.cpu import check
from gpuknn.search.engines.cpu.kernels.linking import compile_library
from gpuknn.search.engines.cpu.native.library import DENSE
DENSE.install(compile_library("dense"))
check.CHECKS["dense"]()
"""

ASSEMBLY = """
from gpuknn.search.engines.cpu.kernels.linking import linked_module
from gpuknn.search.engines.cpu.kernels.search.tiles import screen_leaf
from gpuknn.search.engines.cpu.native.target import TARGET
print(TARGET.machine().emit_assembly(linked_module([screen_leaf])))
"""


def run(code, cache, **numba):
    settings = {f"NUMBA_{name}": value for name, value in numba.items()}
    env = os.environ | settings | {"GPUKNN_CACHE_DIR": str(cache)}
    root = Path(__file__).parents[4]
    result = subprocess.run(
        [sys.executable, "-c", code], env=env, cwd=root, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr
    return result.stdout.strip()


@pytest.mark.slow
def test_a_generic_cpu(tmp_path):
    expected = "['int16']" if ISA.int16_pairs else "[]"
    assert run(SEARCH, tmp_path, CPU_NAME="generic", CPU_FEATURES="") == expected


@pytest.mark.slow
@pytest.mark.skipif("AVX" not in ISA.name, reason="needs AVX2")
def test_avx2(tmp_path):
    expected = "['int8 pairs', 'int8 maxima', 'int16']"
    assert run(SEARCH, tmp_path, CPU_NAME="haswell", CPU_FEATURES=AVX2) == expected


@pytest.mark.slow
def test_the_logic_of_vnni(tmp_path):
    assert run(EMULATE_VNNI + SEARCH, tmp_path) == "['int8', 'int8 maxima']"


@pytest.mark.slow
@on_x86
@pytest.mark.parametrize(
    ("cpu", "features", "instruction", "register"),
    [
        ("icelake-server", AVX512 + ",+avx512vnni", "vpdpbusd", "zmm"),
        ("skylake-avx512", AVX512, "vpmaddubsw", "zmm"),
        ("alderlake", AVX2 + ",+avxvnni", "vpdpbusd", "ymm"),
    ],
)
def test_wider_sets_compile_to_their_instructions(tmp_path, cpu, features, instruction, register):
    assembly = run(ASSEMBLY, tmp_path, CPU_NAME=cpu, CPU_FEATURES=features)
    assert any(instruction in line and register in line for line in assembly.splitlines())


LINUX_ARM = "aarch64-unknown-linux-gnu"


@pytest.mark.parametrize(
    ("triple", "cpu", "features", "has_dot_products", "name"),
    [
        (LINUX_ARM, "neoverse-n1", "+neon,+crc", True, "NEON with dot products"),
        (LINUX_ARM, "generic", "+neon,+crc", True, "NEON with dot products"),  # Docker on a Mac
        (LINUX_ARM, "neoverse-n1", "+neon", False, "NEON"),  # hidden by a hypervisor
        (LINUX_ARM, "cortex-a72", "+neon,-dotprod", False, "NEON"),
        ("arm64-apple-darwin23.1.0", "apple-m1", "", False, "NEON with dot products"),
        ("x86_64-pc-windows-msvc", "znver3", "+avx2,-avx512f", False, "AVX2"),
        ("powerpc64le-unknown-linux-gnu", "pwr9", "", False, "generic"),
    ],
)
def test_detection(triple, cpu, features, has_dot_products, name):
    target = with_dot_products(Target(triple, cpu, features), {"ASIMDDP": has_dot_products})
    assert instruction_set(target).name == name
    # LLVM aborts on an instruction that the target's features lack.
    assert ("+dotprod" in target.features) == ("dot products" in name)


@pytest.mark.slow
@on_x86
def test_an_emulated_process_gets_its_own_instructions(tmp_path):
    code = """
import platform
platform.machine = lambda: "ARM64"  # as in an x64 Python on Windows on Arm
from gpuknn.search.engines.cpu.isa import ISA
print(ISA.name)
"""
    assert run(code, tmp_path) == ISA.name

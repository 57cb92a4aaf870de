"""The CPU kernel on instruction sets other than this machine's, each in a process of its own."""

import os
import platform
import subprocess
import sys
from pathlib import Path

import pytest

from gpuknn.search.cpu.isa import ISA, instruction_set

on_x86 = pytest.mark.skipif(platform.machine() not in ("x86_64", "AMD64"), reason="needs x86")

AVX2 = "+avx,+avx2,+fma,+bmi,+bmi2"
AVX512 = AVX2 + ",+avx512f,+avx512bw,+avx512dq,+avx512vl"

SEARCH = """
import gpuknn
from gpuknn.search.cpu.prepare import INTEGERS
from tests.search.cases import check_case
gpuknn.set_config(engine="tuned", device="cpu")
for seed in range(150):
    check_case(seed)
print([encoding.name for encoding in INTEGERS])
"""

# vpdpbusd as its manual defines it, so that 16 lanes and four-byte products run on any CPU.
EMULATE_VNNI = """
from gpuknn.search.cpu import isa
isa.ISA = isa.InstructionSet("emulated", 16, int8_quads="x86")
from llvmlite import ir
from gpuknn.search.cpu import emit, tiles

def add_quads(builder, total, query, rows):
    narrow, wide = ir.VectorType(emit.I8, 64), ir.VectorType(emit.I32, 64)
    unsigned = builder.zext(builder.bitcast(query, narrow), wide)
    products = builder.mul(unsigned, builder.sext(builder.bitcast(rows, narrow), wide))
    for byte in range(4):
        total = builder.add(total, emit.shuffled(builder, products, range(byte, 64, 4)))
    return total

tiles.add_quads = add_quads
"""

ASSEMBLY = """
import numba
from gpuknn.search.cpu.tiles import _screen_leaf
screen = numba.njit(numba.int64(*[numba.int64] * 9))(_screen_leaf)
print(screen.inspect_asm(screen.signatures[0]))
"""


def run(code, cache, **numba):
    settings = {f"NUMBA_{name}": value for name, value in numba.items()}
    env = os.environ | settings | {"NUMBA_CACHE_DIR": str(cache)}
    root = Path(__file__).parents[2]
    result = subprocess.run(
        [sys.executable, "-c", code], env=env, cwd=root, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr
    return result.stdout.strip()


def test_a_generic_cpu(tmp_path):
    expected = "['int16']" if ISA.int16_pairs else "[]"
    assert run(SEARCH, tmp_path, CPU_NAME="generic", CPU_FEATURES="") == expected


@pytest.mark.skipif("AVX" not in ISA.name, reason="needs AVX2")
def test_avx2(tmp_path):
    expected = "['int8 pairs', 'int8 maxima', 'int16']"
    assert run(SEARCH, tmp_path, CPU_NAME="haswell", CPU_FEATURES=AVX2) == expected


def test_the_logic_of_vnni(tmp_path):
    assert run(EMULATE_VNNI + SEARCH, tmp_path) == "['int8', 'int8 maxima']"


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


@pytest.mark.parametrize(
    ("machine", "cpu", "features", "name"),
    [
        ("aarch64", "neoverse-n1", "+neon,+crc", "NEON with dot products"),
        ("arm64", "apple-m1", "", "NEON with dot products"),
        ("aarch64", "cortex-a72", "+neon,-dotprod", "NEON"),
        ("AMD64", "znver3", "+avx2,-avx512f", "AVX2"),
        ("ppc64le", "pwr9", "", "generic"),
    ],
)
def test_detection(machine, cpu, features, name):
    assert instruction_set(machine, cpu, features).name == name

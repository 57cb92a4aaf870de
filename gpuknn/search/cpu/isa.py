"""The vector instructions of the CPU that Numba compiles for."""

import platform
import re
from dataclasses import dataclass

from llvmlite import binding
from numba import config
from numba.core.codegen import get_host_cpu_features

# LLVM reports few of an Arm host's features; the rest follow from the CPU's name.
_ARM_WITH_DOT_PRODUCTS = r"apple-m|neoverse|ampere|grace|oryon|cortex-(x|a55|a7[5-8]|a[57]\d\d)"


@dataclass(frozen=True)
class InstructionSet:
    name: str
    lanes: int  # 32-bit lanes in a vector
    vectors: int = 2  # vectors of rows in a tile, as far as the registers allow
    int16_pairs: str = ""  # the LLVM intrinsic that adds two 16-bit products into 32 bits
    int8_quads: str = ""  # that adds four 8-bit products to an accumulator
    int8_pairs: str = ""  # that adds two 8-bit products into 16 bits, for want of the above

    @property
    def panel_rows(self) -> int:
        return self.lanes * self.vectors

    @property
    def unsigned_queries(self) -> bool:
        """x86 multiplies unsigned bytes by signed ones."""
        return "x86" in self.int8_quads + self.int8_pairs


def instruction_set(machine: str, cpu_name: str, features: str) -> InstructionSet:
    """The best instructions for an LLVM CPU name and feature list such as "+avx2,-avx512f"."""
    has = {feature[1:] for feature in features.split(",") if feature.startswith("+")}
    if machine.lower() in ("arm64", "aarch64"):
        if "dotprod" in has or re.match(_ARM_WITH_DOT_PRODUCTS, cpu_name):
            sdot = "llvm.aarch64.neon.sdot.v4i32.v16i8"
            return InstructionSet("NEON with dot products", 4, 4, int8_quads=sdot)
        return InstructionSet("NEON", 4, 4)
    if machine.lower() not in ("x86_64", "amd64"):
        return InstructionSet("generic", 4)
    if {"avx512f", "avx512bw"} <= has:
        words = "llvm.x86.avx512.pmaddw.d.512"
        if "avx512vnni" in has:
            return InstructionSet("AVX-512 VNNI", 16, 2, words, "llvm.x86.avx512.vpdpbusd.512")
        return InstructionSet("AVX-512", 16, 2, words, "", "llvm.x86.avx512.pmaddubs.w.512")
    if "avx2" in has:
        words = "llvm.x86.avx2.pmadd.wd"
        if "avxvnni" in has:
            return InstructionSet("AVX-VNNI", 8, 2, words, "llvm.x86.avx512.vpdpbusd.256")
        return InstructionSet("AVX2", 8, 2, words, "", "llvm.x86.avx2.pmadd.ub.sw")
    return InstructionSet("SSE2", 4, 2, "llvm.x86.sse2.pmadd.wd")


ISA = instruction_set(
    platform.machine(),
    config.CPU_NAME or binding.get_host_cpu_name(),
    get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES,
)

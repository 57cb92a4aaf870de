"""The vector instructions of the CPU that the kernels are compiled for."""

from dataclasses import dataclass

from .native.target import TARGET, Target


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


def instruction_set(target: Target) -> InstructionSet:
    """The best instructions that `target` has."""
    has = {feature[1:] for feature in target.features.split(",") if feature.startswith("+")}
    if target.is_arm:
        if "dotprod" in has:
            sdot = "llvm.aarch64.neon.sdot.v4i32.v16i8"
            return InstructionSet("NEON with dot products", 4, 4, int8_quads=sdot)
        return InstructionSet("NEON", 4, 4)
    if not target.is_x86:
        return InstructionSet("generic", 4)
    if {"avx512f", "avx512bw"} <= has:
        pairs = "llvm.x86.avx512.pmaddw.d.512"
        if "avx512vnni" in has:
            return InstructionSet("AVX-512 VNNI", 16, 2, pairs, "llvm.x86.avx512.vpdpbusd.512")
        return InstructionSet("AVX-512", 16, 2, pairs, "", "llvm.x86.avx512.pmaddubs.w.512")
    if "avx2" in has:
        pairs = "llvm.x86.avx2.pmadd.wd"
        if "avxvnni" in has:
            return InstructionSet("AVX-VNNI", 8, 2, pairs, "llvm.x86.avx512.vpdpbusd.256")
        return InstructionSet("AVX2", 8, 2, pairs, "", "llvm.x86.avx2.pmadd.ub.sw")
    return InstructionSet("SSE2", 4, 2, "llvm.x86.sse2.pmadd.wd")


ISA = instruction_set(TARGET)

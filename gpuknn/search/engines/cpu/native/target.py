"""The machine that the kernels are compiled for, in LLVM's terms."""

import os
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from llvmlite import binding

# Outside Linux, only its name says whether an Arm CPU has dot products.
_ARM_WITH_DOT_PRODUCTS = r"apple-[am]\d|neoverse|ampere|oryon|cortex-(x|a55|a7[5-8]|a[57]\d\d)"


class Target(NamedTuple):
    triple: str  # of this process, which differs from the machine's under emulation
    cpu: str
    features: str  # such as "+avx2,-avx512f"

    @property
    def is_arm(self) -> bool:
        return self.triple.startswith(("aarch64", "arm64"))

    @property
    def is_x86(self) -> bool:
        return self.triple.startswith("x86_64")

    def machine(self) -> Any:
        """An LLVM target machine with the options of Numba's own JIT compiler."""
        binding.initialize_native_target()
        binding.initialize_native_asmprinter()
        reloc = (
            "static" if self.is_x86 else "pic" if self.triple.startswith("powerpc") else "default"
        )
        return binding.Target.from_triple(self.triple).create_target_machine(
            self.cpu, self.features, opt=3, reloc=reloc, codemodel="jitdefault", jit=True
        )


def with_dot_products(target: Target, cpu_flags: Mapping[str, bool]) -> Target:
    """`target` with the Arm feature that LLVM does not detect, if NumPy's `cpu_flags` have it."""
    if not target.is_arm:
        return target
    by_name = "linux" not in target.triple and re.match(_ARM_WITH_DOT_PRODUCTS, target.cpu)
    feature = "+dotprod" if cpu_flags.get("ASIMDDP") or by_name else "-dotprod"
    others = (each for each in target.features.split(",") if each[1:] not in ("", "dotprod"))
    return target._replace(features=",".join([*others, feature]))


def host_target() -> Target:
    """This machine, or the CPU that Numba's `NUMBA_CPU_NAME` and `NUMBA_CPU_FEATURES` name."""
    # NumPy asks the operating system, which is right in a virtual machine too.
    from numpy._core._multiarray_umath import __cpu_features__ as cpu_flags

    try:
        features = binding.get_host_cpu_features().flatten()
    except RuntimeError:  # LLVM has no list on this system.
        features = ""
    cpu = os.environ.get("NUMBA_CPU_NAME") or binding.get_host_cpu_name()
    host = with_dot_products(Target(binding.get_process_triple(), cpu, features), cpu_flags)
    is_generic = os.environ.get("NUMBA_CPU_NAME") == "generic"
    return host._replace(
        features=os.environ.get("NUMBA_CPU_FEATURES", "" if is_generic else host.features)
    )


TARGET = host_target()

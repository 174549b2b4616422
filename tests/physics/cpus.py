"""Environments in which Numba, NumPy and OpenBLAS take this machine for an older x86-64 CPU."""

import os
import platform

import pytest
from llvmlite import binding

_AVX512 = "X86_V4 AVX512_ICL AVX512_SPR"
_OLDER = {
    "avx2": {
        "NUMBA_CPU_NAME": "haswell",
        "NUMBA_CPU_FEATURES": "+avx2,+fma",
        "NPY_DISABLE_CPU_FEATURES": _AVX512,
        "OPENBLAS_CORETYPE": "Haswell",
    },
    "sse4.2": {
        "NUMBA_CPU_NAME": "nehalem",
        "NUMBA_CPU_FEATURES": "+sse4.2",
        "NPY_DISABLE_CPU_FEATURES": f"X86_V3 {_AVX512}",
        "OPENBLAS_CORETYPE": "Nehalem",
    },
}


def older_cpu(feature):
    if platform.machine() != "x86_64" or not binding.get_host_cpu_features()[feature]:
        pytest.skip(f"this CPU cannot stand in for one with {feature}")
    return os.environ | _OLDER[feature]

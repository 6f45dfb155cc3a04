"""Machine code: SIMD types for numba, kernel caching, and the compiler of traced equations."""

"""The CPU's default backend: numpy arrays, and networks that Numba compiles for this processor."""

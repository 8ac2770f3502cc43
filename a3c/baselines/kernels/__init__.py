"""What Numba compiles. Nothing here allocates memory or checks an index."""

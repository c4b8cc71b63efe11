"""CPU kernels for what XLA does slowly there: stencils, tile transforms, and maps fused with their sums.

Matrix products stay with XLA. docs/speed.md has the profile that drew this line.
"""

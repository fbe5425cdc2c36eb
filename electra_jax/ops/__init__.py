"""Array operations. Each `reference_*` function is the plain definition of an operation.

Accelerators run the reference or a vendor's fused kernel. The `_cpu_*` variants, with hand-written
gradients and workarounds for XLA's CPU backend, are used only where `is_cpu_target()` is true.
"""

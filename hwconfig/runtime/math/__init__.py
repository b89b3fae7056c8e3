"""Math functions for Triton kernels."""

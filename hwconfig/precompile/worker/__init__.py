"""The part that runs in the environment being precompiled, which has no hwconfig.

It may import only the standard library, Triton, torch, `messages` and `runtime`. It patches Triton
and torch freely, since its process does nothing else.
"""

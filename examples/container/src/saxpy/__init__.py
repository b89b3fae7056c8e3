"""y += a * x for float32 buffers, on the GPU where the image was built for one."""

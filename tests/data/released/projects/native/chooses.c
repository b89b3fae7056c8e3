#include <Python.h>

/* The caller decides whether this is safe, so only self_dispatch lets the build pass. */
void wide(void) { __asm__("vpxord %zmm0, %zmm0, %zmm0"); }

static struct PyModuleDef definition = {PyModuleDef_HEAD_INIT, "_chooses", NULL, -1, NULL};

PyMODINIT_FUNC PyInit__chooses(void) { return PyModule_Create(&definition); }

#include <Python.h>

static struct PyModuleDef definition = {PyModuleDef_HEAD_INIT, "_either", NULL, -1, NULL};

PyMODINIT_FUNC PyInit__either(void) {
    PyObject *module = PyModule_Create(&definition);
#ifdef HWCONFIG_GPU_SOURCES
    PyModule_AddIntConstant(module, "gpu_sources", HWCONFIG_GPU_SOURCES);
#else
    PyModule_AddIntConstant(module, "gpu_sources", 0);
#endif
    return module;
}

#include <Python.h>

static struct PyModuleDef definition = {PyModuleDef_HEAD_INIT, "_cpu", NULL, -1, NULL};

PyMODINIT_FUNC PyInit__cpu(void) {
    PyObject *module = PyModule_Create(&definition);
    PyModule_AddStringConstant(module, "compiled_as", HWCONFIG_VARIANT);
    return module;
}

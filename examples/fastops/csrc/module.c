#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include "matmul.h"

/* At most this deep, no sum overflows 32 bits. */
enum { MAX_SIDE = 1 << 16 };

static size_t round_up(size_t value, size_t block) { return (value + block - 1) / block * block; }

static void copy_rows(void *to, size_t to_stride, const void *from, size_t from_stride, size_t rows,
                      size_t bytes) {
    for (size_t i = 0; i < rows; i++)
        memcpy((char *)to + i * to_stride, (const char *)from + i * from_stride, bytes);
}

static PyObject *product(const void *a, const void *b, size_t m, size_t n, size_t k) {
    size_t pm = round_up(m, ROW_BLOCK), pn = round_up(n, ROW_BLOCK), pk = round_up(k, DEPTH_BLOCK);
    char *memory = PyMem_RawCalloc(64 + pm * pk + 2 * pn * pk + 4 * pm * pn, 1);
    PyObject *result = memory ? PyByteArray_FromStringAndSize(NULL, 4 * m * n) : PyErr_NoMemory();
    if (result) {
        int8_t *pa = (int8_t *)round_up((size_t)memory, 64), *pb = pa + pm * pk;
        int32_t *pc = (int32_t *)(pb + 2 * pn * pk);
        char *out = PyByteArray_AsString(result);
        Py_BEGIN_ALLOW_THREADS
        copy_rows(pa, pk, a, k, m, k);
        copy_rows(pb, pk, b, k, n, k);
        matmul(pa, pb, pc, pm, pn, pk, pb + pn * pk);
        copy_rows(out, 4 * n, pc, 4 * pn, m, 4 * n);
        Py_END_ALLOW_THREADS
    }
    PyMem_RawFree(memory);
    return result;
}

static PyObject *py_matmul(PyObject *module, PyObject *arguments) {
    Py_buffer a, b;
    Py_ssize_t m, n, k;
    PyObject *result = NULL;
    if (!PyArg_ParseTuple(arguments, "y*y*nnn", &a, &b, &m, &n, &k))
        return NULL;
    if (m < 1 || n < 1 || k < 1 || m > MAX_SIDE || n > MAX_SIDE || k > MAX_SIDE)
        PyErr_Format(PyExc_ValueError, "m, n and k must be from 1 to %d", MAX_SIDE);
    else if (a.len != m * k || b.len != n * k)
        PyErr_SetString(PyExc_ValueError, "a must have m * k bytes, and b n * k");
    else
        result = product(a.buf, b.buf, m, n, k);
    PyBuffer_Release(&a);
    PyBuffer_Release(&b);
    return result;
}

static int execute(PyObject *module) {
    return PyModule_AddStringConstant(module, "path", matmul_path);
}

static PyMethodDef methods[] = {{"matmul", py_matmul, METH_VARARGS, NULL}, {NULL, NULL, 0, NULL}};
static PyModuleDef_Slot slots[] = {{Py_mod_exec, execute}, {0, NULL}};
static struct PyModuleDef definition = {PyModuleDef_HEAD_INIT, "_cpu", NULL, 0, methods, slots};

PyMODINIT_FUNC PyInit__cpu(void) { return PyModuleDef_Init(&definition); }

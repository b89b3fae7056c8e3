#define PY_SSIZE_T_CLEAN
#include <Python.h>

__global__ void kernel(float a, const float *x, float *y, size_t count) {
    size_t i = size_t(blockIdx.x) * blockDim.x + threadIdx.x;
    if (i < count)
        y[i] += a * x[i];
}

static cudaError_t on_gpu(float a, const void *x, void *y, size_t bytes) {
    const size_t count = bytes / sizeof(float);
    float *both = nullptr;
    cudaError_t status = cudaMalloc(&both, 2 * bytes);
    if (!status)
        status = cudaMemcpy(both, x, bytes, cudaMemcpyHostToDevice);
    if (!status)
        status = cudaMemcpy(both + count, y, bytes, cudaMemcpyHostToDevice);
    if (!status) {
        kernel<<<count / 256 + 1, 256>>>(a, both, both + count, count);
        status = cudaGetLastError();
    }
    if (!status)
        status = cudaMemcpy(y, both + count, bytes, cudaMemcpyDeviceToHost);
    cudaFree(both);
    return status;
}

static PyObject *saxpy(PyObject *, PyObject *arguments) {
    float a;
    Py_buffer x, y;
    if (!PyArg_ParseTuple(arguments, "fy*w*", &a, &x, &y))
        return nullptr;
    const bool fit = x.len == y.len && x.len % sizeof(float) == 0;
    const cudaError_t status = fit ? on_gpu(a, x.buf, y.buf, x.len) : cudaErrorInvalidValue;
    PyBuffer_Release(&x);
    PyBuffer_Release(&y);
    if (status)
        return PyErr_Format(PyExc_RuntimeError, "CUDA: %s", cudaGetErrorString(status));
    Py_RETURN_NONE;
}

static PyMethodDef methods[] = {{"saxpy", saxpy, METH_VARARGS, nullptr}, {}};
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "_cuda", nullptr, 0, methods};

PyMODINIT_FUNC PyInit__cuda(void) { return PyModuleDef_Init(&definition); }

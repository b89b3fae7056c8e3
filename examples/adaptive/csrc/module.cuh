// What both extensions share: total(values, threads), around a kernel that the includer defines.
#define Py_LIMITED_API 0x030B0000
#include <Python.h>
#include <cuda_runtime.h>

constexpr int BLOCKS = 64;

static void launch(const float *values, size_t count, float *sum, int threads);

static __device__ float own_share(const float *values, size_t count) {
    float sum = 0;
    for (size_t i = blockIdx.x * blockDim.x + threadIdx.x; i < count; i += BLOCKS * blockDim.x)
        sum += values[i];
    return sum;
}

static PyObject *total(PyObject *, PyObject *arguments) {
    Py_buffer values;
    int threads;
    if (!PyArg_ParseTuple(arguments, "y*i", &values, &threads))
        return nullptr;
    float sum = 0, *memory = nullptr;  // on the GPU: the sum, then the values
    cudaError_t error = cudaMalloc(&memory, sizeof sum + values.len);
    if (!error) {
        cudaMemset(memory, 0, sizeof sum);
        cudaMemcpy(memory + 1, values.buf, values.len, cudaMemcpyHostToDevice);
        launch(memory + 1, values.len / sizeof sum, memory, threads);
        cudaMemcpy(&sum, memory, sizeof sum, cudaMemcpyDeviceToHost);
        error = cudaGetLastError();
        cudaFree(memory);
    }
    PyBuffer_Release(&values);
    if (error)
        return PyErr_Format(PyExc_RuntimeError, "CUDA: %s", cudaGetErrorString(error));
    return PyFloat_FromDouble(sum);
}

static PyMethodDef methods[] = {{"total", total, METH_VARARGS, "The sum of a float32 buffer."}, {}};

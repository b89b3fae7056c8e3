"""Projects whose kernel calls a device function in another file. `run()` gives 42 on a GPU."""

from support import project

SOURCES = {
    "twice.cu": "__device__ int twice(int x) { return 2 * x; }",
    "kernel.cu": """
        #include <Python.h>
        extern __device__ int twice(int);
        __device__ int result;
        __global__ void kernel(int x) { result = twice(x); }

        static PyObject *run(PyObject *, PyObject *) {
            int value = 0;
            kernel<<<1, 1>>>(21);
            cudaError_t status = cudaGetLastError();
            if (status == cudaSuccess) status = cudaMemcpyFromSymbol(&value, result, sizeof value);
            if (status != cudaSuccess) return PyErr_Format(PyExc_RuntimeError, "%s", cudaGetErrorString(status));
            return PyLong_FromLong(value);
        }
        static PyMethodDef methods[] = {{"run", run, METH_NOARGS, nullptr}, {}};
        static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "_k", nullptr, 0, methods};
        PyMODINIT_FUNC PyInit__k() { return PyModuleDef_Init(&definition); }
    """,
}

TORCH_SETUP = """
    from setuptools import setup
    from torch.utils.cpp_extension import BuildExtension, CUDAExtension
    arguments = {"cxx": ["-g0"], "nvcc": ["-rdc=true"]}
    extension = CUDAExtension("demo._k", ["kernel.cu", "twice.cu"], dlink=True, extra_compile_args=arguments)
    setup(packages=["demo"], ext_modules=[extension], cmdclass={"build_ext": BuildExtension})
"""


def by_our_compiler(folder, flag="-rdc=true"):
    extension = {"sources": list(SOURCES), "extra-compile-args": [flag]}
    return project(folder, files=SOURCES, extensions={"_k": extension})


def by_torch(folder):
    return project(folder, files={**SOURCES, "setup.py": TORCH_SETUP})

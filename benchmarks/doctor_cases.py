"""The packages and environments that doctor_score.py tries. Nothing here says what will work."""

from typing import NamedTuple


class Package(NamedTuple):
    version: str
    imports: str
    call: str
    needs: str = ""  # names from this table, or pinned requirements


# fmt: off
PACKAGES = {
    "av": Package("14.0.1", "import av", "av.VideoFrame(64, 64, 'rgb24').reformat(format='yuv420p')"),
    "bitsandbytes": Package("0.48.1", "import torch, bitsandbytes.functional as f", "f.quantize_blockwise(torch.rand(4096))", "torch packaging==24.2"),
    "blis": Package("1.2.0", "import blis.py, numpy", "a = numpy.ones((64, 64)); blis.py.gemm(a, a)", "numpy"),
    "bottleneck": Package("1.4.2", "import bottleneck, numpy", "bottleneck.move_mean(numpy.ones(99), 3)", "numpy"),
    "cffi": Package("1.17.1", "import cffi, _cffi_backend", "cffi.FFI().new('int[9]')", "pycparser==2.22"),
    "chroma-hnswlib": Package("0.7.6", "import hnswlib, numpy", "i = hnswlib.Index('l2', 32); i.init_index(50); i.add_items(numpy.random.rand(50, 32))", "numpy"),
    "cryptography": Package("44.0.0", "from cryptography.fernet import Fernet", "Fernet(Fernet.generate_key()).encrypt(b'a' * 999)", "cffi"),
    "ctranslate2": Package("4.6.0", "import ctranslate2", "ctranslate2.get_supported_compute_types('cpu')", "numpy pyyaml setuptools==75.8.0"),
    "duckdb": Package("1.1.3", "import duckdb", "duckdb.sql('select sum(range) from range(9999)').fetchall()"),
    "faiss-cpu": Package("1.9.0.post1", "import faiss, numpy", "a = numpy.ones((64, 32), 'f'); i = faiss.IndexFlatL2(32); i.add(a); i.search(a, 2)", "numpy packaging==24.2"),
    "h5py": Package("3.12.1", "import h5py, io", "h5py.File(io.BytesIO(), 'w').create_dataset('a', data=[1.0] * 99, compression='gzip')", "numpy"),
    "jax": Package("0.4.38", "import jax.numpy as jnp", "(jnp.ones((9, 9)) @ jnp.ones(9)).block_until_ready()", "jaxlib opt-einsum==3.4.0"),
    "jaxlib": Package("0.4.38", "import jaxlib.xla_client as xla", "xla.make_cpu_client()", "scipy ml-dtypes==0.5.1"),
    "lightgbm": Package("4.5.0", "import lightgbm as l, numpy", "a = numpy.random.rand(99, 4); l.train({}, l.Dataset(a, a[:, 0].copy()), 2)", "scipy"),
    "llvmlite": Package("0.44.0", "import llvmlite.binding as llvm", "llvm.parse_assembly('').verify()"),
    "lxml": Package("5.3.0", "from lxml import etree", "etree.fromstring('<a><b/></a>').xpath('b')"),
    "markupsafe": Package("3.0.2", "import markupsafe", "markupsafe.escape('<a>')"),
    "mpi4py": Package("4.1.0", "from mpi4py import MPI", "MPI.COMM_WORLD.Get_rank()"),
    "msgpack": Package("1.1.0", "import msgpack", "msgpack.unpackb(msgpack.packb([1, 2]))"),
    "numba": Package("0.61.0", "import numba", "numba.njit(lambda a: a * 2.0)(1.0)", "llvmlite numpy"),
    "numexpr": Package("2.10.2", "import numexpr, numpy", "a = numpy.ones(999); numexpr.evaluate('a * a + 1')", "numpy"),
    "numpy": Package("2.1.3", "import numpy", "a = numpy.random.rand(64, 64); numpy.fft.fft(numpy.linalg.inv(numpy.exp(a) @ a))"),
    "onnxruntime": Package("1.20.1", "import onnxruntime as o, onnxruntime.datasets as d, numpy", "o.InferenceSession(d.get_example('sigmoid.onnx')).run(None, {'x': numpy.ones((3, 4, 5), 'f')})", "numpy"),
    "opencv-python": Package("4.10.0.84", "import cv2, numpy", "cv2.blur(numpy.ones((64, 64), 'f'), (3, 3))", "numpy"),
    "opencv-python-headless": Package("4.10.0.84", "import cv2, numpy", "cv2.blur(numpy.ones((64, 64), 'f'), (3, 3))", "numpy"),
    "opencv-contrib-python-headless": Package("4.10.0.84", "import cv2, numpy", "cv2.ximgproc.thinning(numpy.ones((64, 64), 'B'))", "numpy"),
    "orjson": Package("3.10.15", "import orjson", "orjson.loads(orjson.dumps(['a' * 999]))"),
    "pandas": Package("2.2.3", "import pandas", "pandas.Series([1.0, 2.0]).groupby([0, 0]).sum()", "numpy python-dateutil==2.9.0.post0 six==1.17.0 pytz==2024.2 tzdata==2024.2"),
    "pillow": Package("11.1.0", "import io, PIL.Image", "PIL.Image.new('RGB', (64, 64)).resize((9, 9)).save(io.BytesIO(), 'JPEG')"),
    "polars": Package("1.20.0", "import polars", "polars.Series(range(999)).cast(float).sort().sum()"),
    "polars-lts-cpu": Package("1.20.0", "import polars", "polars.Series(range(999)).cast(float).sort().sum()"),
    "psycopg2-binary": Package("2.9.10", "import psycopg2.extensions as e", "e.parse_dsn('dbname=a')"),
    "pyarrow": Package("18.1.0", "import pyarrow.compute as c", "c.sum(list(range(999)))"),
    "pydantic": Package("2.10.6", "from pydantic import TypeAdapter", "TypeAdapter(int).validate_python('1')", "pydantic-core annotated-types==0.7.0"),
    "pydantic-core": Package("2.27.2", "import pydantic_core", "pydantic_core.from_json('[1]')", "typing-extensions==4.12.2"),
    "pyodbc": Package("5.2.0", "import pyodbc", "pyodbc.drivers()"),
    "pyyaml": Package("6.0.2", "import yaml", "yaml.safe_load('a: 1')"),
    "pyzmq": Package("26.2.0", "import zmq", "zmq.curve_keypair()"),
    "rapidfuzz": Package("3.11.0", "from rapidfuzz import fuzz", "fuzz.ratio('kitten', 'sitting')"),
    "scikit-learn": Package("1.6.1", "import sklearn.cluster as c, numpy", "c.KMeans(2).fit(numpy.random.rand(99, 4))", "scipy joblib==1.4.2 threadpoolctl==3.5.0"),
    "scipy": Package("1.14.1", "import scipy.linalg, numpy", "scipy.linalg.lu(numpy.random.rand(64, 64))", "numpy"),
    "sentencepiece": Package("0.2.0", "import sentencepiece", "sentencepiece.SentencePieceProcessor().serialized_model_proto()"),
    "shapely": Package("2.0.6", "import shapely", "shapely.Point(0, 0).buffer(1).area", "numpy"),
    "simsimd": Package("6.2.1", "import simsimd, array", "a = array.array('f', range(99)); simsimd.cosine(a, a)"),
    "sounddevice": Package("0.5.1", "import sounddevice", "sounddevice.get_portaudio_version()", "cffi"),
    "soundfile": Package("0.13.1", "import soundfile, io", "soundfile.write(io.BytesIO(), [0.0] * 999, 8000, format='FLAC')", "cffi numpy"),
    "torch": Package("2.13.0", "import torch", "torch.rand(64, 64).softmax(0) @ torch.rand(64, 64)", "numpy typing-extensions==4.12.2 sympy==1.14.0 mpmath==1.3.0 filelock==3.17.0 fsspec==2025.2.0 networkx==3.4.2 jinja2==3.1.6 markupsafe setuptools==80.9.0"),
    "torchaudio": Package("2.5.1", "import torchaudio, torch", "torchaudio.functional.lfilter(torch.rand(99), torch.ones(2), torch.ones(2))", "torch"),
    "torchvision": Package("0.20.1", "import torchvision, torch", "torchvision.ops.nms(torch.rand(9, 4), torch.rand(9), 0.5)", "torch pillow"),
    "xgboost": Package("2.1.3", "import xgboost as x, numpy", "a = numpy.random.rand(99, 4); x.train({}, x.DMatrix(a, a[:, 0]), 2)", "scipy"),
    "xgboost-cpu": Package("2.1.3", "import xgboost as x, numpy", "a = numpy.random.rand(99, 4); x.train({}, x.DMatrix(a, a[:, 0]), 2)", "scipy"),
    "zstandard": Package("0.23.0", "import zstandard as z", "z.decompress(z.compress(bytes(range(256)) * 99))"),
}

_ALONE = """
    av bitsandbytes blis bottleneck chroma-hnswlib cryptography ctranslate2 duckdb faiss-cpu h5py jax
    lightgbm lxml numba numexpr numpy onnxruntime opencv-python-headless orjson pandas pillow polars
    polars-lts-cpu psycopg2-binary pyarrow pydantic pyzmq rapidfuzz scikit-learn sentencepiece shapely
    simsimd soundfile torch xgboost-cpu zstandard
"""
_CONDA_NUMPY = "conda numpy=2.1.3 libopenblas=0.3.28"

# By what was done to them. Each step is a method of doctor_score.Environment, with its arguments.
INTACT = {
    "wheels": {name: f"pip {name}" for name in _ALONE.split()},
    "conda-forge": {
        "conda-numpy": _CONDA_NUMPY,
        "conda-pillow": "conda pillow=11.1.0 lxml=5.3.0 pyzmq=26.2.0",
        "conda-xgboost": "conda xgboost=2.1.3 libxgboost[build=cpu*]",
    },
    "egg": {"egg": "pip pyzmq; egg"},
}
CHANGED = {
    "bundled-library-deleted": {
        "pillow-no-jpeg": "pip pillow; delete pillow.libs/libjpeg*",
        "numpy-no-blas": "pip numpy; delete numpy.libs",
        "pyarrow-no-arrow": "pip pyarrow; delete pyarrow/libarrow.so*",
    },
    "dlopened-library-deleted": {
        "llvmlite-no-library": "pip llvmlite; delete llvmlite/binding/*.so",
        "lightgbm-no-library": "pip lightgbm; delete lightgbm/lib",
    },
    "extension-deleted": {
        "lxml-no-etree": "pip lxml; delete lxml/etree.*.so",
        "msgpack-no-extension": "pip msgpack; delete msgpack/*.so",
    },
    "slimmed": {
        "pandas-no-tests": "pip pandas; delete pandas/tests",
        "pandas-no-testing": "pip pandas; delete pandas/*test*",
    },
    "stripped": {
        "numpy-stripped": "pip numpy==1.26.4; strip numpy.libs/*",
        "orjson-stripped": "pip orjson; strip orjson/*.so",
    },
    "truncated": {
        "orjson-truncated": "pip orjson; truncate orjson/*.so",
        "h5py-truncated": "pip h5py; truncate h5py.libs/libhdf5-*",
    },
    "git-lfs-pointer": {"zstandard-pointer": "pip zstandard; lfs_pointer zstandard/*.so"},
    "other-python": {
        "orjson-python-3.9": "foreign orjson --python-version=3.9",
        "numpy-python-3.12": "foreign numpy --python-version=3.12",
        "pyyaml-python-3.12": "foreign pyyaml --python-version=3.12",
    },
    "other-arch": {
        "orjson-arm": "foreign orjson --platform=manylinux2014_aarch64",
        "cryptography-arm": "foreign cryptography --platform=manylinux2014_aarch64",
    },
    "musl": {
        "pyzmq-musl": "foreign pyzmq --platform=musllinux_1_1_x86_64",
        "cryptography-musl": "foreign cryptography --platform=musllinux_1_2_x86_64",
    },
    "other-system": {
        "pillow-macos": "foreign pillow --platform=macosx_11_0_arm64",
        "orjson-windows": "foreign orjson --platform=win_amd64",
    },
    "built-for-numpy-1": {
        "bottleneck-numpy-2": "pip bottleneck==1.3.7",
        "pandas-numpy-2": "pip pandas==2.0.3",
    },
    "dependency-too-new": {"numba-numpy-2.2": "pip numba numpy==2.2.2"},
    "dependency-too-old": {
        "numba-old-llvmlite": "pip numba llvmlite==0.42.0",
        "pydantic-old-core": "pip pydantic pydantic-core==2.20.1",
    },
    "dependency-missing": {
        "shapely-no-numpy": "pip shapely; uninstall numpy",
        "cryptography-no-cffi": "pip cryptography; uninstall cffi",
    },
    "built-for-another-torch": {
        "torchvision-old": "pip torchvision",
        "torchaudio-old": "pip torchaudio",
    },
    "cuda-build-with-cpu-torch": {"torchvision-cuda": "pip torchvision==0.28.0"},
    "system-library-not-installed": {"pyodbc": "pip pyodbc"},
    "dlopened-system-library-not-installed": {
        "mpi4py": "pip mpi4py",
        "sounddevice": "pip sounddevice",
    },
    "overwritten-by-another-distribution": {
        "opencv-over-contrib": "pip opencv-contrib-python-headless; pip opencv-python-headless",
    },
    "shared-files-uninstalled": {
        "opencv-uninstalled": "pip opencv-python; pip opencv-python-headless; uninstall opencv-python",
    },
    "two-versions-in-one-folder": {
        "numpy-1-over-2": "pip numpy; pip numpy==1.26.4",
        "scipy-over-old": "pip scipy==1.11.4; pip scipy",
    },
    "shadowed-on-pythonpath": {"numba-shadowed": "pip numba; python_path numpy==2.2.2"},
    "shadowed-on-library-path": {
        "old-libstdc++": "pip rapidfuzz; library_path libstdcxx-ng=7.3.0 libstdc++.so.6",
        "old-zlib": "pip pillow; library_path zlib=1.2.11 libz.so.1",
    },
    "egg-library-deleted": {"egg-no-libzmq": "pip pyzmq; egg; delete *.egg/pyzmq.libs"},
    "conda-package-force-removed": {
        "conda-no-openblas": f"{_CONDA_NUMPY}; conda_remove libopenblas",
        "conda-no-libxgboost": "conda xgboost=2.1.3 libxgboost[build=cpu*]; conda_remove libxgboost",
    },
    "conda-symlinks-lost": {"conda-no-symlinks": f"{_CONDA_NUMPY}; delete ../../lib*blas.so.3"},
    "conda-library-downgraded": {
        "conda-old-libstdc++": f"{_CONDA_NUMPY} scipy=1.14.1; conda_library libstdcxx-ng=7.3.0 libstdc++.so.6",
    },
    "pip-over-conda": {
        "conda-pip-numpy-2": "conda bottleneck=1.3.7 numpy=1.26.4; uninstall numpy; pip numpy",
    },
}
# fmt: on

KINDS = INTACT | CHANGED
CASES = {name: steps for cases in KINDS.values() for name, steps in cases.items()}

# What the tests run, and tests/run fetches. These wheels are small, and exist for many Pythons.
SMALL = ["orjson", "pillow", "pillow-no-jpeg", "orjson-python-3.9", "orjson-arm"]

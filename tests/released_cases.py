"""The cases of the safety net. released.py runs and records them.

A case is a command line. Words with `=` may come first:

- `env=rocm` chooses the installed packages, which are `cuda` by default.
- `plugged=a100` puts that GPU behind the stand-in driver.
- Any other, such as `CUDAARCHS=90`, sets a variable.

A case that a release has recorded must stay as it is. The next recording picks up new ones.
"""

RENDERED = [
    "pure --target h200.json",
    "pure --target h200.json,a100.json",
    "env=rocm pure --target mi300.json",
    "pure --cpu avx2 --gpu none",
    "pure --cpu avx512_vnni --gpu b200 --cuda-driver 580.65",
    "pure --cpu avx2 --gpu '8.6+PTX 9.0a 12.0f' --cuda-driver 12.8",
    "pure --cpu avx2 --gpu h100 --packages sgl_kernel==0.3,-triton",
    "env=bare pure --cpu sve2 --gpu ascend",
    "env=bare pure --cpu baseline --gpu t4",
    "env=unset pure --target portable",
    "gpu --cpu amx --gpu h100 --cuda-driver 13000",
    "env=bare gpu --cpu avx2 --gpu 8.0,9.0",
    "env=rocm gpu --cpu avx2 --gpu gfx90a,gfx942:sramecc+:xnack-",
    "gpu --cpu avx2 --gpu none",
    "gpu --cpu baseline --gpu none",
    "gpu --cpu avx2",
    "TORCH_CUDA_ARCH_LIST=8.9 gpu --cpu avx2",
    "env=bare cpu --cpu avx2,+avx_vnni",
    "env=bare cpu --target arm.json",
    "env=unset cpu --target portable",
    "cpu --cpu no-such-cpu",
    "env=full rules --cpu znver4 --gpu 'NVIDIA H100 80GB HBM3' --cuda-driver 12.8",
    "env=full rules --cpu avx2 --gpu 8.6,9.0 --cuda-driver 13.0",
    "env=full rules --cpu avx2 --gpu b200 --cuda-driver 12.8",
    "env=rocm rules --cpu avx2 --gpu mi300x",
    "env=bare rules --cpu graviton3 --gpu gfx11-generic",
    "env=full rules --target full.json",
    "env=full adaptive --cpu avx2 --gpu h200 --cuda-driver 12.8",
    "native --cpu avx2 --gpu h100",
    "native --cpu avx2 --gpu none",
]
# Of these, the header and the CMake and shell files are kept too.
EXPORTED = [
    "pure --cpu avx2 --gpu h100 --packages sgl_kernel==0.3,-triton",
    "env=rocm gpu --cpu avx2 --gpu gfx90a,gfx942:sramecc+:xnack-",
    "env=bare cpu --cpu avx2,+avx_vnni",
    "env=full rules --cpu znver4 --gpu 'NVIDIA H100 80GB HBM3' --cuda-driver 12.8",
]
# A name may gain features, so only these few constants are kept for one.
NAMED_CPUS = ["x86-64", "x86-64-v2", "x86-64-v3", "x86-64-v4", "haswell", "zen4"]
NAMED_CPUS += ["sapphirerapids", "aarch64", "neoverse_n1", "neoverse_v2"]
NAMED_CPUS += ["icelake-server", "EPYC-Rome", "graniterapids", "armv8.6-a", "graviton4", "grace"]
COMMANDS = [
    "targets --json",
    "flags --json --cpu x86-64-v3 --gpu 8.0,9.0a,compute_120",
    "flags --json --cpu i8mm --gpu mi300x",
    "flags cc --json --cpu x86-64-v2",
    "flags cc --json --cpu x86-64-v4,-avx512vl",
    "flags cc --json --project cpu --cpu amx,+avx_vnni --variant vnni",
    "flags nvcc --json --gpu Hopper",
    "flags nvcc --json --gpu 'RTX 4090'",
    "flags nvcc --json --gpu 7.0",
    "flags nvcc --json --gpu none",
    "matrix gpu --json --cpu avx2 --gpu t4 --gpu a100 --gpu h100 --gpu none",
    "matrix gpu --json --cpu baseline --gpu none",
    "env=bare matrix pure --json --target a100.json --cpu avx2 --gpu b200",
    "matrix pure --json",
    "audit --json avx2.so --cpu x86-64-v3 --gpu none",
    "audit --json avx2.so --cpu x86-64-v2 --gpu none",
    "audit --json avx2.so --cpu x86-64-v2 --only cpu --allow avx2",
    "audit --json missing.so --cpu avx2",
    "env=rocm probe --root mi300 --with-packages",
    "probe --root arm",
    "show missing --json",
    "no-such-command",
    "flags nvcc --json --gpu gpu:a100:4,Tesla-T4",
    "flags hipcc --json --gpu 'Radeon RX 9070 XT'",
    "matrix native --json --cpu avx2 --gpu t4 --gpu h100 --gpu none",
    "audit --json full/wide --cpu haswell --gpu a100 --cuda-driver 12.8",
    "audit --json full/hopper --cpu haswell --gpu a100",
    "audit --json full/hopper --gpu a100 --only gpu --allow sm_80",
    "audit --json full/damaged --cpu haswell --gpu a100",
    "env=full doctor --json --cpu haswell --gpu a100 --cuda-driver 12.8 --require wide,absent",
    "env=full doctor --json --target full.json --ignore 'unl*,vector'",
    "env=full doctor --target full.json --ignore 'unl*,vector' --strict",
    "env=full doctor --cpu no-such-cpu",
    "env=bare precompile warm:launch_all --cache triton-cache --gpu h100",
]
# For each project that a release built: the words before `pip wheel`, then steps that run in order
# on the installed package. A step is a command, or one of these, which run without hwconfig:
# `import` reads the package, `call` uses its runtime module, and `start-up` runs that by its path.
INSTALLED = {
    "pure": (
        "HWCONFIG_TARGET=a100.json HWCONFIG_PACKAGES=-sgl_kernel",
        [
            "show demo --json",
            "explain attend demo --json",
            "explain USE_TMA demo --json",
            "explain sm_arch demo --json",
            "explain missing demo --json",
            "check demo --json --target a100.json --strict",
            "check demo --json --target a100.json --gpu h100",
            "check demo --json --target a100.json --cuda-driver 13.0",
            "check demo --json --target a100.json --cuda-driver 13.0 --strict",
            "check demo --json --target a100.json --gpu none",
            "check demo --json --target a100.json --packages flashinfer==0.7",
            "freeze demo",
            "check demo --json --target a100.json --strict",
            "freeze demo --gpu 8.0,9.0",
            "explain attend demo --json",
            "explain USE_TMA demo --json",
        ],
    ),
    "cpu": (
        "HWCONFIG_CPU=avx2 HWCONFIG_VARIANTS=avx2,baseline",
        [
            "show demo --json",
            "explain _cpu demo --json",
            "check demo --json --cpu avx2",
            "check demo --json --cpu baseline",
            "check demo --json --cpu aarch64",
            "freeze demo --cpu aarch64",
            "freeze demo",
            "check demo --json --cpu avx2",
        ],
    ),
    "rules": (
        "env=full HWCONFIG_CPU=avx2 HWCONFIG_GPU=a100,h200 HWCONFIG_CUDA_DRIVER=12.8",
        [
            "show demo --json",
            "explain attend demo --json",
            "explain BLOCK demo --json",
            "explain HOPPER_RUNS demo --json",
            "check demo --json --cpu avx2 --gpu a100,h200 --cuda-driver 12.8",
            "check demo --json --cpu avx2 --gpu t4 --cuda-driver 12.8",
            "plugged=h200 call",
            "freeze demo --gpu h200",
        ],
    ),
    "native": (
        "HWCONFIG_CPU=avx2 HWCONFIG_VARIANTS=avx2,baseline HWCONFIG_GPU=none",
        [
            "plugged=none call",
            "plugged=none start-up",
            "plugged=a100 start-up --strict",
            "explain _torch demo --json",
            "check demo --json --cpu avx2 --gpu none",
            "check demo --json --cpu aarch64 --gpu none",
            "audit --json WHEEL --cpu x86-64 --gpu none",
            "freeze demo",
            "plugged=none call",
        ],
    ),
    "adaptive": (
        "env=unset HWCONFIG_TARGET=portable",
        [
            "plugged=h200 import",
            "plugged=a100 import",
            "plugged=none import",
            "plugged=a100 call",
            "plugged=a100 start-up",
            "plugged=t4 start-up",
            "show WHEEL --json",
            "plugged=a100 show demo --json",
            "plugged=a100 explain attend demo --json",
            "plugged=h200 explain BLOCK demo --json",
            "plugged=h200 check demo --json",
            "plugged=t4 check demo --json",
            "plugged=h200 doctor --json --ignore 'unl*,vector,damaged,wide'",
            "plugged=t4 doctor --json --ignore 'unl*,vector,damaged,wide'",
            "plugged=h200 freeze demo",
            "plugged=h200 call",
            "plugged=h200 check demo --json",
            "plugged=a100 check demo --json",
            "plugged=a100 start-up",
        ],
    ),
}
# These are also built afresh, and then take the steps that come before their first command.
REBUILT = ["native", "adaptive"]
# Records that a release rendered, for the fields that none of its wheels has.
RECORDS = {
    "fleet": "TORCH_CUDA_ARCH_LIST=Common native --target a100.json,full.json",
    "rocm": "env=rocm TORCH_CUDA_ARCH_LIST=Common PYTORCH_ROCM_ARCH=gfx942 native --cpu avx2",
}
SUBCOMMANDS = "init probe render flags show explain check freeze audit matrix targets"
SUBCOMMANDS += " doctor precompile"

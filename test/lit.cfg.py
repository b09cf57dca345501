"""Sets up the test suite. Run it with `./dev test [PATH...]`.

A test is a .kiln, .kir or .test file with RUN lines, or a cmocka program named *_test.c. Folders
named Inputs hold no tests, and test/slow runs only when it is named.
The IR is verified after every pass. Vulkan means the newest lavapipe
installed, under the validation layer, whose first message stops the program with SIGTRAP.

Substitutions:
  %python, %cc              Python with NumPy and the `bench` package; the C compiler
  %root, %build, %specs     the repository, the build folder and examples/specs
  %kiln_cflags, %kiln_libs  build a C program against the runtime
  %old_lavapipe COMMAND     runs COMMAND on the system's lavapipe, which is 22.3 on Debian 12
  %new_lavapipe COMMAND     runs it on conda-forge's, which has cooperative matrices
  %no_vulkan COMMAND        runs it with no Vulkan driver

Features, for REQUIRES lines: old-lavapipe, new-lavapipe, ptxas, cuda (a device), sanitizers.
"""

import os
import platform
import shlex
import shutil
import site
from pathlib import Path

root = Path(config.source_dir)
build = Path(config.build_dir)
harness = root / "test/harness"

site.addsitedir(str(harness))
from kiln_format import KilnFormat  # noqa: E402

config.name = "Kiln"
config.test_format = KilnFormat(build / "test/unit")
config.suffixes = [".kiln", ".kir", ".test", ".c"]
config.excludes = ["Inputs", "cases.kiln", "slow"]
config.test_source_root = str(root / "test")
config.test_exec_root = str(build / "test")

tool_folders = [build / "bin", config.llvm_tools]
if config.vulkan_prefix:
    tool_folders.append(Path(config.vulkan_prefix, "bin"))
path = os.pathsep.join(map(str, [*tool_folders, os.environ["PATH"], "/usr/local/cuda/bin"]))

config.environment.update(
    PATH=path,
    PYTHONPATH=str(root),
    OPENBLAS_NUM_THREADS="1",
    KILN_VERIFY="1",
    VK_INSTANCE_LAYERS="VK_LAYER_KHRONOS_validation",
    VK_LAYER_SETTINGS_PATH=str(harness / "vk_layer_settings.txt"),
    MESA_SHADER_CACHE_DISABLE="true",
    NODEVICE_SELECT="1",
    XDG_CACHE_HOME=str(build / "test/cache"),
    XDG_RUNTIME_DIR=str(build / "test"),
)


def driver_environment(manifest):
    """Loaders before 1.3.207 know only the second name."""
    return {"VK_DRIVER_FILES": str(manifest), "VK_ICD_FILENAMES": str(manifest)}


def add_prefix(name, environment):
    words = ["env", *(f"{key}={value}" for key, value in environment.items())]
    config.substitutions.append((name, shlex.join(words)))


def add_lavapipe(age, prefix, library_path):
    """Offers the lavapipe under `prefix`, if there is one, and makes it the default."""
    manifest = Path(prefix, f"share/vulkan/icd.d/lvp_icd.{platform.machine()}.json")
    if not manifest.exists():
        return
    environment = {
        **driver_environment(manifest),
        "VK_LAYER_PATH": f"{prefix}/share/vulkan/explicit_layer.d",
        "LD_LIBRARY_PATH": library_path,
    }
    config.available_features.add(f"{age}-lavapipe")
    config.environment.update(environment)
    add_prefix(f"%{age}_lavapipe", environment)


add_lavapipe("old", "/usr", "")
if config.vulkan_prefix:
    add_lavapipe("new", config.vulkan_prefix, f"{config.vulkan_prefix}/lib")
add_prefix("%no_vulkan", driver_environment(build / "test/no-such-driver.json"))

if shutil.which("ptxas", path=path):
    config.available_features.add("ptxas")
if Path("/dev/nvidiactl").exists():
    config.available_features.add("cuda")
link_flags = f"-L{build / 'lib'} -lkiln_runtime -pthread -ldl -lm"
if config.sanitize_flags:
    link_flags += f" {config.sanitize_flags} {harness / 'keep_libraries.c'}"
    config.available_features.add("sanitizers")
    # Aborting keeps a report from passing for the exit status of bad input.
    config.environment.update(
        ASAN_OPTIONS="abort_on_error=1:allocator_may_return_null=1:protect_shadow_gap=0",
        UBSAN_OPTIONS="abort_on_error=1:print_stacktrace=1",
        LSAN_OPTIONS=f"suppressions={harness / 'leaks.txt'}:print_suppressions=0",
    )

config.substitutions += [
    ("%python", config.python),
    ("%cc", config.cc),
    ("%root", str(root)),
    ("%unit", str(build / "test/unit")),
    ("%build", str(build)),
    ("%specs", str(root / "examples/specs")),
    ("%kiln_cflags", f"-I{root / 'runtime/include'} {config.sanitize_flags}"),
    ("%kiln_libs", link_flags),
]

import os
import sys

import lit.formats

sys.path.insert(0, os.path.dirname(__file__))
from tctest import paths

config.name = "tc"
config.test_format = lit.formats.ShTest()
config.suffixes = [".mlir", ".test", ".ll"]
config.excludes = ["Inputs"]
config.test_source_root = str(paths.ROOT / "test")
config.test_exec_root = str(paths.BUILD / "test")

config.environment["PATH"] = paths.SEARCH_PATH
config.environment["TC_CACHE_DIR"] = ""
config.environment |= paths.SANITIZER_SETTINGS
config.available_features |= {name for name, has in paths.FEATURES.items() if has}
config.substitutions += [
    (name, f'"{value}"')
    for name, value in {
        "%root": paths.ROOT,
        "%build": paths.BUILD,
        "%shared": paths.SHARED,
        "%python": paths.find_program("python3"),
        "%cc": paths.find_program("cc"),
        "%cuda_include": paths.CUDA_INCLUDE,
        "%hip_include": paths.HIP_INCLUDE,
    }.items()
]

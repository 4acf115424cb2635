"""The two parts of onnx that reading a model needs.

`import onnx` takes 0.4 s, which is as long as all the rest of labelling a short file. Most of that goes to
data types that no model uses, so these parts are imported without their package.
"""

import sys
from importlib.machinery import PathFinder
from importlib.util import find_spec, module_from_spec
from types import ModuleType
from typing import TYPE_CHECKING

__all__ = ["compiled", "proto"]


def _import_alone(name: str) -> ModuleType:
    if name not in sys.modules:
        package = find_spec("onnx")
        spec = package and PathFinder.find_spec(name, package.submodule_search_locations)
        if not (spec and spec.loader):
            raise ModuleNotFoundError(f"No module named {name!r}", name=name)
        # A later `import onnx` must find it there, because neither part can be loaded twice.
        sys.modules[name] = module = module_from_spec(spec)
        spec.loader.exec_module(module)
    return sys.modules[name]


if TYPE_CHECKING:
    from onnx import onnx_cpp2py_export as compiled
    from onnx import onnx_ml_pb2 as proto
else:
    proto, compiled = _import_alone("onnx.onnx_ml_pb2"), _import_alone("onnx.onnx_cpp2py_export")

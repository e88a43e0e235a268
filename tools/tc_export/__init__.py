"""Exports a PyTorch model as linalg IR and a .safetensors file. See docs/models.md."""

from tc_export.lowering import ExportError
from tc_export.program import export

__all__ = ["ExportError", "export"]

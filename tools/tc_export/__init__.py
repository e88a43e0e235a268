"""Exports a PyTorch model as linalg IR and a .safetensors file. See docs/models.md."""

from tc_export.program import ExportError, export

__all__ = ["ExportError", "export"]

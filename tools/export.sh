#!/usr/bin/env bash
# Installs PyTorch and torch-mlir, then exports a model by name. See --help.
caller=$PWD
{
  source "$(dirname "$0")/setup.sh"
  install_python_packages export
} >&2
cd "$caller"
PYTHONPATH=$root/tools exec "$root/.venv/bin/python" -P -m tc_export "$@"

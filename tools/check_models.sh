#!/usr/bin/env bash
# Installs and builds tc, then checks whole models against PyTorch. See --help.
{
  source "$(dirname "$0")/setup.sh"
  install_toolchain
  install_model_packages
  build all
} >&2
PYTHONPATH=test:tools exec .venv/bin/python -m models.check "$@"

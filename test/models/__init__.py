"""Whole models: their list, and the check against PyTorch."""

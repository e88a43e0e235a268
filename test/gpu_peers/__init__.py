"""GPU kernels that tc did not write: Triton's, and IREE's."""

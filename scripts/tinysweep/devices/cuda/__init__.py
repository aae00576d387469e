"""NVIDIA GPUs, with CUDA C++ from NVRTC."""

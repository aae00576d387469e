"""PyTorch models. A workload exports the very module that its peers run."""

"""The DeepSeek-V4 reference kernels, and a model built from them. See docs/kernels.md."""

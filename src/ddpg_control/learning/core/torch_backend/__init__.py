"""The backend for a GPU, and for bfloat16 on a CPU. No other module imports torch."""

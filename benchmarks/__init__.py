"""Measures the product beside its peers. See docs/reference/performance.md."""

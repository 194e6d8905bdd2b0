"""From recorded or simulated responses to metrics, a verdict and a report."""

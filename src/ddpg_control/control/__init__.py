"""What runs each period: axes, limits, sensing and the classical controllers. Needs only numpy."""

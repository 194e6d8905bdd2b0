"""The control loops. Each says what is controlled, and how it is simulated and tested."""

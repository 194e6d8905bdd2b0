"""Batches of rollouts that are advanced one period at a time, and differentiated in reverse."""

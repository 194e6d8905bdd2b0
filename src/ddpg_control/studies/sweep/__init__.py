"""Many training runs from one file: planned, run on any number of workers, and reported."""

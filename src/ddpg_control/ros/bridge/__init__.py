"""The messages of the Gymnasium bridge: whole observations in, and whole actions out."""

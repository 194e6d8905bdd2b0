"""The learning methods. Each changes one stage of the update or of the run."""

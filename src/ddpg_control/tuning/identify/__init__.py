"""System identification: from a recording to a robot file."""

"""Code that the nodes share: the base node, messages, parameters and lockstep scheduling."""

"""The two papers' experiments: what each adds to a study of the same name in params/studies."""

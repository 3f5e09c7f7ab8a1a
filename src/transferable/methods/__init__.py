"""One file a method, named as in params.yaml."""

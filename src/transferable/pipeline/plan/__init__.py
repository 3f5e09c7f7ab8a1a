"""The plan stage, which validates params.yaml and writes the settings of each later stage."""

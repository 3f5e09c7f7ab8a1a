"""The benchmark data sets: their catalogue, download, verification and layouts."""

"""The annotation file `to_label.csv`: writing, reading and validation."""

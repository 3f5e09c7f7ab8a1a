"""The implementations of the DVC stages. No module here imports DVC."""

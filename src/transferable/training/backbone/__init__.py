"""Training of image backbones, end to end or by fine-tuning."""

"""CPU inference through oneDNN: operator fusion and int8 quantisation."""

"""Reading and validation of a user's images and tables."""

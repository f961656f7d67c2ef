"""What a request carries, and how it becomes the model's features."""

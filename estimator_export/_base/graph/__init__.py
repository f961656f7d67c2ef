"""Reading, walking and cutting TensorFlow graphs."""

"""Files of instances: JSON, text, CSV, images and TFRecords."""

"""A converted file, compared with its export."""

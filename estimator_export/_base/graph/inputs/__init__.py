"""What a graph shows of its inputs: their axes, and the files, lines or records that they hold."""

"""Heads: from logits to predictions, a loss, metrics and signatures."""

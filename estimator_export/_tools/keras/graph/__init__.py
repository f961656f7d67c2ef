"""Any graph as a functional model of stock layers: `translation` drives the rules in the other modules."""

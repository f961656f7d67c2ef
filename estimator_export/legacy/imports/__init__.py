"""The hooks on `import`, and the modules that they give."""

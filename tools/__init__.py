"""What nbdev cannot do by itself. `[tool.nbdev]` in pyproject.toml names the hooks."""

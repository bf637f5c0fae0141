"""The agent's hold on the notebook: what it is told, its Python, and what it changed."""

"""All that knows IPython: the extension, its settings and its session."""

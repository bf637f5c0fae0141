"""A client of the Agent Client Protocol.

Its SDK is not used: that ties a connection to one event loop, which an agent must outlast, and
jupyter-ai pins a release with another API.
"""

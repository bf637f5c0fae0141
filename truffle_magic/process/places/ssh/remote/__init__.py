"""What runs on the host. It is sent there as text, with the keeper, and must run on Python 3.8.

It reads orders and writes news, each a JSON list on a line that begins with a word for its kind.
"""

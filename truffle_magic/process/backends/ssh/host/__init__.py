"""What runs on the host. It is sent there as text, with the keeper, and must run on Python 3.8."""

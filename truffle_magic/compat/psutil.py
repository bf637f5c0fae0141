"""What an older psutil has under another name."""

from typing import Any


def tcp_sockets(process: Any) -> Any:
    """Over IPv4. The method was renamed in psutil 6."""
    return (getattr(process, "net_connections", None) or process.connections)("tcp4")

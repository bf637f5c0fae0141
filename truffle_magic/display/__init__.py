"""Events become a transcript, and a transcript becomes HTML or plain text. No I/O."""

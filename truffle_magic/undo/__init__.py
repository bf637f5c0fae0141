"""What a turn changed, the fence round what it may change, and the way back."""

"""``%%agent``, ``%%shell``, ``%truffle`` and their flags."""

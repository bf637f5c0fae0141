"""Python as a job: what goes to its process, and what comes back."""

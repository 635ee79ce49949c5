"""What happens when an instrument fails."""

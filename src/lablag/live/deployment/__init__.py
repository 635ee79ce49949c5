"""What puts a fitted sensor into service."""

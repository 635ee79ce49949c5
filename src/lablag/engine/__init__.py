"""What runs a fitted sensor: lab feedback, blending, intervals and status. Nothing here trains."""

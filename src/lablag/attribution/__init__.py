"""What a model's answer owes to each of its inputs."""

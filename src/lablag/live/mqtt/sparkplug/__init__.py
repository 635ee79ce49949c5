"""Sparkplug B: a host application that reads edge nodes, and an edge node that publishes the estimates."""

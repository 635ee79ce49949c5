"""The live demo: a simulated column behind an OPC UA server."""

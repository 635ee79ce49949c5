"""Run saved sensors against a plant: the service, its connections and its dashboard."""

"""An OPC UA client: readings in by subscription, and estimates out to the nodes that the settings name."""

"""An OPC UA client's security, addresses and history, for pulling and for the service alike."""

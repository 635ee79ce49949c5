"""Read from an AVEVA PI server, and write to it, through the PI Web API."""

"""An MQTT client: readings and lab results in, and estimates and status out."""

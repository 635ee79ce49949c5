"""What the service and the workbench share as web servers: guards, the files of a page, and listening."""

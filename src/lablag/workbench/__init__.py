"""The browser application. It edits settings files and calls the public interface, and models nothing itself.

A `Project` is a folder of exports and settings files. `jobs` runs the long `tasks` in other processes, and `routes`
lays it all out for the page in `frontend/src/workbench/`.
"""

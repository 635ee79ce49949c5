"""Serve a page's own files. They hold nothing of the plant's: the page asks the API for that.

The files in a package's `static/` are built from `frontend/`, and are not to be edited.
"""

from importlib.resources import files

from fastapi import FastAPI, Request, Response

# Windows' own table may give scripts a type that browsers refuse.
_TYPES = {"css": "text/css", "js": "text/javascript", "txt": "text/plain"}


def add_bundle(app: FastAPI, package: str) -> set[str]:
    """Add a route for each file of a package's page, and give their paths."""
    contents = {f"/{one.name}": one.read_bytes() for one in files(package).joinpath("static").iterdir()}
    contents["/"] = contents.pop("/index.html")
    contents["/page.css"] = files("lablag.report").joinpath("templates/page.css").read_bytes()

    async def get_file(request: Request) -> Response:
        """Reply with the file at the request's path."""
        path = request.scope["path"]
        return Response(contents[path], media_type=_TYPES.get(path.rpartition(".")[2], "text/html"))

    for path in contents:
        app.add_route(path, get_file, include_in_schema=False)
    return set(contents)

"""Serve the dashboard's files. They hold nothing of the plant's: the page asks the API for that."""

from importlib.resources import files

from fastapi import FastAPI, Request, Response
from plotly.offline import get_plotlyjs

_TYPES = {"css": "text/css", "js": "text/javascript"}  # Windows' own table may give scripts a type that browsers refuse


def add_routes(app: FastAPI) -> set[str]:
    """Add a route for each of the dashboard's files, and give their paths."""
    contents = {f"/{one.name}": one.read_bytes() for one in files("lablag.live.web").joinpath("static").iterdir()}
    contents["/"] = contents.pop("/index.html")
    contents["/page.css"] = files("lablag.report").joinpath("templates/page.css").read_bytes()
    contents["/plotly.js"] = get_plotlyjs().encode()

    async def get_file(request: Request) -> Response:
        """Reply with the file at the request's path."""
        path = request.scope["path"]
        return Response(contents[path], media_type=_TYPES.get(path.rpartition(".")[2], "text/html"))

    for path in contents:
        app.add_route(path, get_file, include_in_schema=False)
    return set(contents)

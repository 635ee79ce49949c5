# The live service. docs/reference/live/commissioning.md says how to run it, and what of this has been tested.
FROM python:3.15-slim AS build
COPY pyproject.toml hatch_build.py README.md LICENSE .ci/constraints.txt /project/
COPY src /project/src
RUN python -m venv /opt/lablag
RUN /opt/lablag/bin/python -m pip install --no-cache-dir --constraint /project/constraints.txt /project

FROM python:3.15-slim
COPY --from=build /opt/lablag /opt/lablag
RUN useradd --system --uid 10001 --create-home lablag && install -d -o lablag /plant
USER 10001
ENV PATH=/opt/lablag/bin:$PATH PYTHONUNBUFFERED=1
# The settings, the sensors and the journal.
VOLUME /plant
WORKDIR /plant
EXPOSE 8750
ENTRYPOINT ["lablag"]
CMD ["serve", "plant.toml"]

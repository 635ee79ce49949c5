site_name: lablag
site_description: "Soft sensors: know your product's quality now, not when the lab reports."
theme:
  name: readthedocs
  highlightjs: false
extra_css: [tables.css]
use_directory_urls: false # so that the built manual opens from a folder, with no server
validation:
  omitted_files: warn
  anchors: warn
hooks: [docs/reference/hooks.py]
exclude_docs: |
  *.py
  __pycache__/
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: numpy
            docstring_section_style: list
            filters: ["!^_"]
            inherited_members: true
            line_length: 110
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_labels: false
            show_root_full_path: false
            show_root_heading: true
            show_source: false
nav:
  - Home: index.md
  - Tutorial: tutorial.md
  - Guides:
      - guides/build.md
      - guides/judge.md
      - guides/deploy.md
      - guides/run-live.md
      - guides/audit.md
      - guides/batches.md
      - guides/energy.md
  - Benchmarks:
      - benchmarks.md
      - benchmarks/speed.md
      - benchmarks/features.md
      - benchmarks/knowledge.md
      - benchmarks/faults.md
      - benchmarks/energy.md
      - benchmarks/gief.md
      - benchmarks/ssci-xgboost.md
      - benchmarks/vsl-stgcn.md
      - benchmarks/vmstmr.md
      - benchmarks/locgnn.md
  - Reference:
      - reference/options.md
      - reference/workbench.md
      - glossary.md
      - Data:
          - reference/reading.md
          - reference/formats.md
          - reference/live/pulling.md
          - reference/exploring.md
          - reference/scale.md
      - Sensors:
          - reference/engine.md
          - reference/knowledge.md
          - reference/explaining.md
          - reference/ahead.md
          - reference/tuning.md
          - reference/gains.md
          - reference/exporting.md
          - reference/energy.md
      - Batches:
          - reference/batches.md
          - reference/batch-files.md
          - reference/batch-end.md
          - reference/batch-validation.md
      - Methods:
          - reference/methods/methods.md
          - reference/methods/own-models.md
          - reference/methods/selection.md
          - reference/methods/information.md
          - reference/methods/ssci-xgboost.md
          - reference/methods/vsl-stgcn.md
          - reference/methods/vmstmr.md
          - reference/methods/locgnn.md
      - In service:
          - reference/live/serving.md
          - reference/live/commissioning.md
          - reference/live/opcua.md
          - reference/live/mqtt.md
          - reference/live/sparkplug.md
          - reference/live/databases.md
          - reference/live/pi.md
          - reference/live/http.md
          - reference/live/risk.md
          - reference/live/audit.md
          - reference/live/clusters.md
      - Python:
          - reference/python/lablag.md
          - reference/python/models.md
          - reference/python/selection.md
          - reference/python/information.md
          - reference/python/plants.md
  - Developing: developing.md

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
  - index.md
  - workbench.md
  - tutorial.md
  - Guides:
      - reading.md
      - pulling.md
      - pi.md
      - exploring.md
      - knowledge.md
      - batches.md
      - batch-files.md
      - batch-end.md
      - batch-validation.md
      - explaining.md
      - ahead.md
      - tuning.md
      - own-models.md
      - exporting.md
      - gains.md
      - serving.md
      - commissioning.md
      - risk.md
      - audit.md
      - opcua.md
      - mqtt.md
      - sparkplug.md
      - databases.md
      - http.md
      - energy.md
      - scale.md
      - clusters.md
  - Reference:
      - options.md
      - Python:
          - reference/lablag.md
          - reference/models.md
          - reference/selection.md
          - reference/information.md
          - reference/plants.md
      - formats.md
      - engine.md
      - methods.md
      - information.md
      - glossary.md
  - The papers:
      - "GIEF: selecting tags": selection.md
      - ssci-xgboost.md
      - vsl-stgcn.md
      - vmstmr.md
      - locgnn.md
  - Benchmarks:
      - benchmarks.md
      - benchmarks/knowledge.md
      - benchmarks/faults.md
      - benchmarks/energy.md
      - benchmarks/gief.md
      - benchmarks/ssci-xgboost.md
      - benchmarks/vsl-stgcn.md
      - benchmarks/vmstmr.md
      - benchmarks/locgnn.md
  - developing.md

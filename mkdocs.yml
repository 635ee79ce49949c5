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
nav:
  - index.md
  - tutorial.md
  - Guides:
      - reading.md
      - explaining.md
      - tuning.md
      - exporting.md
      - serving.md
      - opcua.md
      - mqtt.md
      - http.md
      - energy.md
      - scale.md
      - clusters.md
  - Reference:
      - options.md
      - formats.md
      - engine.md
      - methods.md
      - information.md
  - The papers:
      - "GIEF: selecting tags": selection.md
      - ssci-xgboost.md
      - vsl-stgcn.md
      - vmstmr.md
      - locgnn.md
  - benchmarks.md
  - developing.md

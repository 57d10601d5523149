site_name: sequoia-proc
strict: true
theme:
  name: readthedocs
  highlightjs: false
validation:
  omitted_files: warn
  anchors: warn
  unrecognized_links: warn
markdown_extensions: [attr_list, mkdocs-click, pymdownx.superfences]
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            show_root_heading: true
            show_source: false
            separate_signature: true
nav:
  - index.md
  - field-guide.md
  - commands.md
  - stages.md
  - maps.md
  - trials.md
  - altitude.md
  - classification.md
  - studies.md
  - method.md
  - cameras.md
  - formats.md
  - figures.md
  - Reference: [reference/api.md, reference/commands.md]
  - architecture.md
  - contributing.md

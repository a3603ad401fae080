site_name: napari-lacpattern
strict: true
theme: readthedocs
validation:
  anchors: warn
  omitted_files: warn
nav:
  - index.md
  - install.md
  - slides.md
  - reviewing.md
  - learning.md
  - training.md
  - models.md
  - encoders.md
  - devices.md
  - reporting.md
  - spot-check.md
  - studies.md
  - files.md
  - annotation-formats.md
  - commands.md
  - python.md
  - performance.md
  - architecture.md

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
  - training.md
  - models.md
  - encoders.md
  - devices.md
  - reporting.md
  - files.md
  - annotation-formats.md
  - commands.md
  - performance.md
  - architecture.md

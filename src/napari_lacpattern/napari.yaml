name: napari-lacpattern
display_name: Lung growth patterns
visibility: public
categories: [Annotation, Segmentation, Measurement, IO]
contributions:
  commands:
    - id: napari-lacpattern.review
      title: Review growth patterns
      python_name: napari_lacpattern.ui.widgets.dock:ReviewDock
    - id: napari-lacpattern.read_slide
      title: Open a whole-slide image
      python_name: napari_lacpattern.ui.reader:slide_reader
    - id: napari-lacpattern.read_annotations
      title: Import annotations onto the open slide, or unpack a case
      python_name: napari_lacpattern.ui.reader:annotation_reader
    - id: napari-lacpattern.write_geojson
      title: Save corrections as QuPath GeoJSON
      python_name: napari_lacpattern.ui.writer:write_geojson
    - id: napari-lacpattern.write_imagescope
      title: Save corrections as ImageScope XML
      python_name: napari_lacpattern.ui.writer:write_imagescope
    - id: napari-lacpattern.write_asap
      title: Save corrections as ASAP XML
      python_name: napari_lacpattern.ui.writer:write_asap
    - id: napari-lacpattern.synthetic_sample
      title: Draw a synthetic slide
      python_name: napari_lacpattern.ui.samples:synthetic_sample
    - id: napari-lacpattern.tcga_sample
      title: Download a TCGA slide
      python_name: napari_lacpattern.ui.samples:tcga_sample
  widgets:
    - command: napari-lacpattern.review
      display_name: Review
  readers:
    - command: napari-lacpattern.read_slide
      filename_patterns: ["*.svs", "*.ndpi", "*.scn", "*.tif", "*.tiff", "*.btf", "*.tf8", "*.mrxs", "*.dcm", "*.bif", "*.vms", "*.vmu", "*.svslide"]
    - command: napari-lacpattern.read_annotations
      filename_patterns: ["*.geojson", "*.json", "*.xml", "*.gz", "*.zip"]
  writers:
    - command: napari-lacpattern.write_geojson
      display_name: Corrections for QuPath
      layer_types: [labels]
      filename_extensions: [.geojson]
    - command: napari-lacpattern.write_imagescope
      display_name: Corrections for ImageScope
      layer_types: [labels]
      filename_extensions: [.xml]
    - command: napari-lacpattern.write_asap
      display_name: Corrections for ASAP
      layer_types: [labels]
      filename_extensions: [.xml]
  sample_data:
    - command: napari-lacpattern.synthetic_sample
      key: synthetic
      display_name: Synthetic lung adenocarcinoma (drawn)
    - command: napari-lacpattern.tcga_sample
      key: tcga
      display_name: TCGA lung adenocarcinoma (frozen section, 43 MB download)

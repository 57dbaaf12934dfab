site_name: crowd_models
use_directory_urls: false # so that the built pages also open from a folder
theme: {name: readthedocs, highlightjs: false, navigation_depth: 2}
extra_css: [site.css]
hooks: [docs/hooks.py]
exclude_docs: "*.py"
validation: {anchors: warn}
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            extensions: [docs/hooks.py]
            docstring_style: numpy
            docstring_options: {warnings: false}
            docstring_section_style: list
            separate_signature: true
            show_bases: false
            show_root_heading: true
            show_source: false
nav:
  - Start: [index.md, tutorial.md]
  - Guides: [labelling.md, llm-judges.md, diagnostic-tests.md, own-model.md, training.md, crowd-kit.md, dask.md]
  - Kinds of answer: [ratings.md, comparisons.md, tags.md, spans-and-boxes.md, texts.md]
  - Methods: [calibration.md, models.md, diagnostics.md, agreement.md, benchmarks.md]
  - Looking up: [formats.md, command-line.md, api.md, reference.md, plots.md, saved-format.md, architecture.md]

site_name: crowd_models
use_directory_urls: false # so that the built pages also open from a folder
theme: {name: readthedocs, highlightjs: false, navigation_depth: 2}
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

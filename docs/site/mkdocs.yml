# `make docs` builds this. hooks.py adds the README and the manual to `pages`.
site_name: estimator-export
docs_dir: pages
site_dir: ../../build/site
use_directory_urls: false
strict: true
validation:
  absolute_links: warn
  anchors: warn
  unrecognized_links: warn
hooks: [hooks.py]

theme:
  name: material
  font: false
  features: [content.code.copy, navigation.sections, search.highlight]

markdown_extensions:
  - attr_list
  - mkdocs-click
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true
      toc_depth: 3
      slugify: !!python/object/apply:pymdownx.slugs.slugify {kwds: {case: lower}}  # A Git host's anchors.

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [../..]
          options:
            docstring_options: {warn_missing_types: false, returns_named_value: false, returns_multiple_items: false}
            docstring_section_style: list
            extensions: [live_docstrings.py]
            filters: ["!^_", "!^(reword|sample)$"]
            heading_level: 3
            line_length: 100
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_heading: true
            show_source: false
